//! The hash table, with its types chosen at run time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion_cuda::{Error, Gpu, Input, Key, Max, Min, Reduction, Replace, Result, Sum, Value};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::device::Device;
use crate::errors::{DeviceError, invalid, raise};
use crate::runtime::check_process;
use crate::streams::{Batches, raise_arrow};

trait AnyTable: Send {
    fn len(&self) -> usize;
    fn insert(&mut self, keys: &dyn Array, values: &dyn Array) -> Result<()>;
    fn get(&self, keys: &dyn Array) -> Result<ArrayRef>;
    fn erase(&mut self, keys: &dyn Array) -> Result<usize>;
    fn entries(&self) -> Result<[ArrayRef; 2]>;
}

fn typed<A: 'static>(array: &dyn Array) -> Result<&A> {
    let wrong = || Error::InvalidInput(format!("the table does not hold {}", array.data_type()));
    array.as_any().downcast_ref().ok_or_else(wrong)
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

    fn insert(&mut self, keys: &dyn Array, values: &dyn Array) -> Result<()> {
        self.insert(typed::<K::Array>(keys)?, typed::<V::Array>(values)?)
    }

    fn get(&self, keys: &dyn Array) -> Result<ArrayRef> {
        Ok(Arc::new(self.get(typed::<K::Array>(keys)?)?))
    }

    fn erase(&mut self, keys: &dyn Array) -> Result<usize> {
        self.erase(typed::<K::Array>(keys)?)
    }

    fn entries(&self) -> Result<[ArrayRef; 2]> {
        let (keys, values) = self.entries()?;
        Ok([Arc::new(keys), Arc::new(values)])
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
) -> PyResult<Box<dyn AnyTable>> {
    with_type!(key_type as K in { "int32": i32, "int64": i64, "uint32": u32, "uint64": u64 } =>
        with_type!(value_type as V in {
            "int32": i32, "int64": i64, "uint32": u32, "uint64": u64, "float32": f32, "float64": f64
        } => with_type!(reduce as R in { "sum": Sum, "min": Min, "max": Max, "replace": Replace } => {
            let table = datafusion_cuda::HashTable::<K, V, R>::with_capacity(gpu, capacity);
            Ok(Box::new(table.map_err(raise)?))
        }))
    )
}

#[pyclass(frozen, module = "datafusion_cuda._native")]
pub struct HashTable(Mutex<Box<dyn AnyTable>>);

impl HashTable {
    /// It waits for the table without the GIL.
    fn with<T: Send>(
        &self,
        py: Python,
        call: impl FnOnce(&mut dyn AnyTable) -> Result<T> + Send,
    ) -> PyResult<T> {
        check_process()?;
        py.detach(|| call(self.0.lock().as_mut())).map_err(raise)
    }
}

fn table_of<const N: usize>(columns: [(&str, ArrayRef); N]) -> PyResult<Batches> {
    Ok(RecordBatch::try_from_iter(columns).map_err(raise_arrow)?.into())
}

/// Arrays come and go as the columns of tables: the keys first, and then any values.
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
    ) -> PyResult<Self> {
        let gpu = device.gpu.as_ref().ok_or_else(|| DeviceError::new_err("there is no GPU"))?;
        Ok(Self(Mutex::new(py.detach(|| create(gpu, key_type, value_type, reduce, capacity))?)))
    }

    fn __len__(&self, py: Python) -> PyResult<usize> {
        self.with(py, |table| Ok(table.len()))
    }

    fn insert(&self, pairs: &Bound<PyAny>) -> PyResult<()> {
        let batch = Batches::import(pairs)?.concat()?;
        self.with(pairs.py(), |table| table.insert(batch.column(0), batch.column(1)))
    }

    fn get(&self, keys: &Bound<PyAny>) -> PyResult<Batches> {
        let batch = Batches::import(keys)?.concat()?;
        table_of([("value", self.with(keys.py(), |table| table.get(batch.column(0)))?)])
    }

    fn erase(&self, keys: &Bound<PyAny>) -> PyResult<usize> {
        let batch = Batches::import(keys)?.concat()?;
        self.with(keys.py(), |table| table.erase(batch.column(0)))
    }

    fn entries(&self, py: Python) -> PyResult<Batches> {
        let [keys, values] = self.with(py, |table| table.entries())?;
        table_of([("key", keys), ("value", values)])
    }
}
