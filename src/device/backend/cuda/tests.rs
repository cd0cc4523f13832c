//! The calls that a card gets, against a driver that fails as cuda.h says that one may.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Arc;

use cudarc::driver::sys::*;

use super::context::Context;
use super::cubin::Cubin;
use super::driver::{Code, Driver};
use crate::device::backend::{Grid, Launch, LoadedModule, Priority, StreamId};
use crate::error::Result;

const STATIC_BYTES: c_int = 40 << 10;
const MAX_SHARED_BYTES: c_int = 99 << 10;
const INVALID_VALUE: Code = Code(1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Freed {
    InStream,
    InPool,
    WithDriver,
    Nowhere,
}

thread_local! {
    static FREED: Cell<Freed> = const { Cell::new(Freed::WithDriver) };
    static ALLOWED_BYTES: Cell<c_int> = const { Cell::new((48 << 10) - STATIC_BYTES) };
    static STICKY: Cell<Code> = const { Cell::new(Code::SUCCESS) };
}

fn give(to: *mut c_int, value: c_int) -> Code {
    // SAFETY: callers of the driver pass a pointer to an integer.
    unsafe { to.write(value) };
    Code::SUCCESS
}

fn advance(from: Freed, to: Freed) -> Code {
    FREED.set(if FREED.get() == from { to } else { FREED.get() });
    Code::SUCCESS
}

fn take_memory() -> Code {
    if FREED.get() == Freed::WithDriver { Code::SUCCESS } else { Code::OUT_OF_MEMORY }
}

macro_rules! driver {
    ($($name:ident($($parameters:tt)*) $body:block)*) => {
        Driver {
            $($name: {
                extern "C" fn function($($parameters)*) -> Code $body
                function
            },)*
            ..Driver::IDLE
        }
    };
}

static DRIVER: Driver = driver! {
    cuDriverGetVersion(to: *mut c_int) { give(to, 13_000) }
    cuDeviceGetCount(to: *mut c_int) { give(to, 1) }
    cuDeviceGetAttribute(to: *mut c_int, _: CUdevice_attribute, _: CUdevice) {
        give(to, MAX_SHARED_BYTES)
    }
    cuFuncGetAttribute(to: *mut c_int, _: CUfunction_attribute, _: CUfunction) {
        give(to, STATIC_BYTES)
    }
    cuFuncSetAttribute(_: CUfunction, _: CUfunction_attribute, bytes: c_int) {
        ALLOWED_BYTES.set(bytes);
        Code::SUCCESS
    }
    cuMemGetInfo_v2(_: *mut usize, _: *mut usize) { STICKY.get() }
    cuStreamSynchronize(_: CUstream) { advance(Freed::InStream, Freed::InPool) }
    cuMemPoolTrimTo(_: CUmemoryPool, _: usize) { advance(Freed::InPool, Freed::WithDriver) }
    cuModuleLoadData(_: *mut CUmodule, _: *const c_void) { take_memory() }
    cuModuleGetFunction(_: *mut CUfunction, _: CUmodule, _: *const c_char) { take_memory() }
    cuLaunchKernel(
        _: CUfunction, _: c_uint, _: c_uint, _: c_uint, _: c_uint, _: c_uint, _: c_uint,
        shared_bytes: c_uint, _: CUstream, _: *mut *mut c_void, _: *mut *mut c_void
    ) {
        if shared_bytes as c_int > ALLOWED_BYTES.get() { INVALID_VALUE } else { take_memory() }
    }
};

fn context() -> Arc<Context> {
    let context = Context::open(&DRIVER, 0).unwrap();
    context.create_stream(Priority::Normal).unwrap();
    Arc::new(context)
}

fn load(context: &Arc<Context>) -> Result<Cubin> {
    unsafe { Cubin::load(context, &[]) }
}

fn launch(cubin: &Cubin, shared_bytes: usize) -> Result<()> {
    let grid = Grid { blocks: 1, block_threads: 1, shared_bytes };
    unsafe { cubin.launch(StreamId(0), &Launch { kernel: "count", grid, arguments: &[] }) }
}

fn sticky_error_after(code: u32) -> Option<String> {
    let context = context();
    let error = context.call(|_| Code(code).result()).unwrap_err();
    assert_eq!(error.to_string(), format!("the GPU failed: CUDA error {code}"));
    context.sticky_error.get().map(String::from)
}

#[test]
fn sticky_errors_lose_the_device_and_others_do_not() {
    let [contained, tensor_memory_leak, mps_client_terminated] = [226, 721, 810];
    for code in [contained, tensor_memory_leak, mps_client_terminated] {
        assert_eq!(sticky_error_after(code), Some(format!("CUDA error {code}")));
    }
    assert_eq!([INVALID_VALUE.0, Code::OUT_OF_MEMORY.0].map(sticky_error_after), [None, None]);
}

#[test]
fn a_code_from_a_newer_driver_loses_the_device_only_if_it_sticks() {
    assert_eq!(sticky_error_after(4321), None);
    STICKY.set(Code(4321));
    assert_eq!(sticky_error_after(4321).as_deref(), Some("CUDA error 4321"));
}

#[test]
fn loading_and_launching_take_back_what_the_pool_keeps() {
    let context = context();
    FREED.set(Freed::InStream);
    let cubin = load(&context).unwrap();
    // The first launch finds the kernel.
    for _ in 0..2 {
        FREED.set(Freed::InStream);
        launch(&cubin, 0).unwrap();
        assert_eq!(FREED.get(), Freed::WithDriver);
    }
    FREED.set(Freed::Nowhere);
    assert!(launch(&cubin, 0).is_err() && context.sticky_error.get().is_none());
}

#[test]
fn static_and_dynamic_shared_memory_count_together() {
    let cubin = load(&context()).unwrap();
    for bytes in [8 << 10, 9 << 10, 59 << 10, 10 << 10] {
        launch(&cubin, bytes).unwrap();
    }
    assert_eq!(ALLOWED_BYTES.get(), 59 << 10);
    assert_eq!(
        launch(&cubin, 60 << 10).unwrap_err().to_string(),
        "count asks for 40960 bytes of static and 61440 of dynamic shared memory, and this GPU \
         gives a block 101376. Ask for at most 60416 dynamic bytes"
    );
}
