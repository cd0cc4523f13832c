//! The hash table, with its types chosen at run time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion_cuda::cudarc::driver::CudaStream;
use datafusion_cuda::{Error, Gpu, Input, Key, Max, Min, Reduction, Replace, Result, Sum, Value};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::device::Device;
use crate::dlpack::Tensor;
use crate::errors::{DeviceError, invalid, raise, raise_driver};
use crate::runtime::check_process;
use crate::streams::{Batches, raise_arrow};

/// Keys or values.
enum Column {
    Arrow(ArrayRef),
    Lent(Tensor),
}

impl Column {
    /// `A` is the Arrow array of `T`.
    fn read<T, A: Input<T> + 'static, U>(
        &self,
        call: impl FnOnce(&dyn Input<T>) -> Result<U>,
    ) -> Result<U> {
        match self {
            Self::Lent(tensor) => tensor.read(call),
            Self::Arrow(array) => {
                let wrong = || format!("the table does not hold {}", array.data_type());
                call(
                    array
                        .as_any()
                        .downcast_ref::<A>()
                        .ok_or_else(|| Error::InvalidInput(wrong()))?,
                )
            }
        }
    }
}

trait AnyTable: Send {
    fn len(&self) -> usize;
    fn clear(&mut self) -> Result<()>;
    fn insert(&mut self, keys: &Column, values: &Column) -> Result<()>;
    fn get(&self, keys: &Column) -> Result<ArrayRef>;
    fn get_into(&self, keys: &Tensor, values: &mut Tensor, found: &mut Tensor) -> Result<()>;
    fn erase(&mut self, keys: &Column) -> Result<usize>;
    fn entries(&self) -> Result<[ArrayRef; 2]>;
    fn entries_into(&self, keys: &mut Tensor, values: &mut Tensor) -> Result<usize>;
}

impl<K: Key, V: Value, R: Reduction> AnyTable for datafusion_cuda::HashTable<K, V, R>
where
    Self: Send,
    K::Array: Input<K>,
    V::Array: Input<V>,
{
    fn len(&self) -> usize {
        self.len()
    }

    fn clear(&mut self) -> Result<()> {
        self.clear()
    }

    fn insert(&mut self, keys: &Column, values: &Column) -> Result<()> {
        keys.read::<K, K::Array, _>(|keys| {
            values.read::<V, V::Array, _>(|values| self.insert(keys, values))
        })
    }

    fn get(&self, keys: &Column) -> Result<ArrayRef> {
        Ok(Arc::new(keys.read::<K, K::Array, _>(|keys| self.get(keys))?))
    }

    fn get_into(&self, keys: &Tensor, values: &mut Tensor, found: &mut Tensor) -> Result<()> {
        keys.read::<K, _>(|keys| {
            values.write::<V, _>(|values| {
                found.write::<u8, _>(|found| self.get_into(keys, values, found))
            })
        })
    }

    fn erase(&mut self, keys: &Column) -> Result<usize> {
        keys.read::<K, K::Array, _>(|keys| self.erase(keys))
    }

    fn entries(&self) -> Result<[ArrayRef; 2]> {
        let (keys, values) = self.entries()?;
        Ok([Arc::new(keys), Arc::new(values)])
    }

    fn entries_into(&self, keys: &mut Tensor, values: &mut Tensor) -> Result<usize> {
        keys.write::<K, _>(|keys| values.write::<V, _>(|values| self.entries_into(keys, values)))?;
        Ok(self.len())
    }
}

/// Evaluates `$body` with `$type` as the type that has the name `$choice`.
macro_rules! with_type {
    ($choice:ident as $type:ident in { $($name:literal: $each:ty),* } => $body:expr) => {
        match $choice {
            $($name => {
                type $type = $each;
                $body
            })*
            other => {
                let cause = format!("expected one of {}, not {other}", [$($name),*].join(", "));
                Err(invalid(stringify!($choice), cause))
            }
        }
    };
}

fn create(
    gpu: &Gpu,
    key_type: &str,
    value_type: &str,
    reduce: &str,
    capacity: usize,
    load: f64,
) -> PyResult<Box<dyn AnyTable>> {
    with_type!(key_type as K in { "int32": i32, "int64": i64, "uint32": u32, "uint64": u64 } =>
        with_type!(value_type as V in {
            "int32": i32, "int64": i64, "uint32": u32, "uint64": u64, "float32": f32, "float64": f64
        } => with_type!(reduce as R in { "sum": Sum, "min": Min, "max": Max, "replace": Replace } => {
            let table = datafusion_cuda::HashTable::<K, V, R>::builder().with_load(load);
            Ok(Box::new(table.with_capacity(capacity).build(gpu).map_err(raise)?))
        }))
    )
}

#[pyclass(frozen, module = "datafusion_cuda._native")]
pub struct HashTable {
    table: Mutex<Box<dyn AnyTable>>,
    key_type: String,
    value_type: String,
    /// What arrays on the GPU are lent to. The emulator has none.
    stream: Option<Arc<CudaStream>>,
}

impl HashTable {
    /// It waits without the GIL: for the table, and then for the stream, since DLPack has no way to
    /// tell an array's library of work that is still queued.
    fn with<T: Send>(
        &self,
        py: Python,
        call: impl FnOnce(&mut dyn AnyTable) -> Result<T> + Send,
    ) -> PyResult<T> {
        check_process()?;
        let (outcome, waited) = py.detach(|| {
            let outcome = call(self.table.lock().as_mut());
            (outcome, self.stream.as_ref().map(|stream| stream.synchronize()).transpose())
        });
        let value = outcome.map_err(raise)?;
        waited.map(|_| value).map_err(raise_driver)
    }

    fn tensor(&self, array: &Bound<PyAny>, argument: &str, item_type: &str) -> PyResult<Tensor> {
        check_process()?;
        Tensor::borrow(array, argument, item_type, self.stream.as_ref())
    }

    fn column(&self, items: &Bound<PyAny>, argument: &str, item_type: &str) -> PyResult<Column> {
        if items.hasattr("__dlpack__")? {
            return self.tensor(items, argument, item_type).map(Column::Lent);
        }
        Ok(Column::Arrow(Batches::import(items)?.concat()?.remove_column(0)))
    }
}

fn check_apart(arrays: &[&Tensor]) -> PyResult<()> {
    let overlaps_later = |at: usize| arrays[at + 1..].iter().any(|it| it.overlaps(arrays[at]));
    if (0..arrays.len()).any(overlaps_later) {
        return Err(PyValueError::new_err("the arrays must not share memory"));
    }
    Ok(())
}

fn table_of<const N: usize>(columns: [(&str, ArrayRef); N]) -> PyResult<Batches> {
    Ok(RecordBatch::try_from_iter(columns).map_err(raise_arrow)?.into())
}

/// An array comes through DLPack, or else as a table of one column.
#[pymethods]
impl HashTable {
    #[new]
    fn new(
        py: Python,
        device: &Device,
        key_type: &str,
        value_type: &str,
        reduce: &str,
        capacity: usize,
        load: f64,
    ) -> PyResult<Self> {
        let gpu = device.gpu.as_ref().ok_or_else(|| DeviceError::new_err("there is no GPU"))?;
        py.detach(|| {
            Ok(Self {
                table: Mutex::new(create(gpu, key_type, value_type, reduce, capacity, load)?),
                key_type: key_type.into(),
                value_type: value_type.into(),
                stream: device.new_stream().map_err(raise_driver)?,
            })
        })
    }

    fn __len__(&self, py: Python) -> PyResult<usize> {
        self.with(py, |table| Ok(table.len()))
    }

    fn clear(&self, py: Python) -> PyResult<()> {
        self.with(py, |table| table.clear())
    }

    fn insert(&self, py: Python, keys: &Bound<PyAny>, values: &Bound<PyAny>) -> PyResult<()> {
        let keys = self.column(keys, "keys", &self.key_type)?;
        let values = self.column(values, "values", &self.value_type)?;
        self.with(py, |table| table.insert(&keys, &values))
    }

    fn get(&self, py: Python, keys: &Bound<PyAny>) -> PyResult<Batches> {
        let keys = self.column(keys, "keys", &self.key_type)?;
        table_of([("value", self.with(py, |table| table.get(&keys))?)])
    }

    fn get_into(
        &self,
        py: Python,
        keys: &Bound<PyAny>,
        values: &Bound<PyAny>,
        found: &Bound<PyAny>,
    ) -> PyResult<()> {
        let keys = self.tensor(keys, "keys", &self.key_type)?;
        let mut values = self.tensor(values, "values", &self.value_type)?;
        let mut found = self.tensor(found, "found", "bool")?;
        check_apart(&[&keys, &values, &found])?;
        self.with(py, |table| table.get_into(&keys, &mut values, &mut found))
    }

    fn erase(&self, py: Python, keys: &Bound<PyAny>) -> PyResult<usize> {
        let keys = self.column(keys, "keys", &self.key_type)?;
        self.with(py, |table| table.erase(&keys))
    }

    fn entries(&self, py: Python) -> PyResult<Batches> {
        let [keys, values] = self.with(py, |table| table.entries())?;
        table_of([("key", keys), ("value", values)])
    }

    fn entries_into(
        &self,
        py: Python,
        keys: &Bound<PyAny>,
        values: &Bound<PyAny>,
    ) -> PyResult<usize> {
        let mut keys = self.tensor(keys, "keys", &self.key_type)?;
        let mut values = self.tensor(values, "values", &self.value_type)?;
        check_apart(&[&keys, &values])?;
        self.with(py, |table| table.entries_into(&mut keys, &mut values))
    }
}
