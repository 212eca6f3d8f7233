//! Turns rows into Python's own values.

use std::borrow::Cow;
use std::fmt::Display;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRecursionError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use sandal_adapters::bson::spec::BinarySubtype;
use sandal_adapters::bson::{Bson, RawBsonRef, RawDocument};
use sandal_adapters::{Cell, Row, Rows};

/// The constructors of `sandal_db._cells`.
#[derive(FromPyObject)]
struct Makers {
    decimal: Py<PyAny>,
    date: Py<PyAny>,
    time: Py<PyAny>,
    timestamp: Py<PyAny>,
    uuid: Py<PyAny>,
    json: Py<PyAny>,
    instant: Py<PyAny>,
    object_id: Py<PyAny>,
    extended: Py<PyAny>,
}

struct Converter<'py> {
    py: Python<'py>,
    make: &'py Makers,
}

/// A list of tuples, or of dicts for MongoDB.
pub fn to_list<'py>(py: Python<'py>, rows: &Rows) -> PyResult<Bound<'py, PyList>> {
    static MAKERS: PyOnceLock<Makers> = PyOnceLock::new();
    let converter = Converter { py, make: MAKERS.get_or_try_init(py, || py.import("sandal_db._cells")?.extract())? };
    let (list, mut cells) = (PyList::empty(py), Vec::new());
    for row in rows.iter() {
        match row.document() {
            Some(document) => list.append(converter.document(document)?)?,
            None => {
                converter.cells(row, &mut cells)?;
                list.append(PyTuple::new(py, cells.drain(..))?)?;
            }
        }
    }
    Ok(list)
}

impl<'py> Converter<'py> {
    fn cells(&self, row: Row<'_>, cells: &mut Vec<Py<PyAny>>) -> PyResult<()> {
        row.iter().try_for_each(|cell| self.cell(cell).map(|value| cells.push(value)))
    }

    fn cell(&self, cell: Cell<'_>) -> PyResult<Py<PyAny>> {
        let (py, make) = (self.py, self.make);
        match cell {
            Cell::Null => Ok(py.None()),
            Cell::Bool(value) => value.into_py_any(py),
            Cell::Int(value) => value.into_py_any(py),
            Cell::UInt(value) => value.into_py_any(py),
            Cell::Float(value) => value.into_py_any(py),
            Cell::Text(text) => text.into_py_any(py),
            Cell::Bytes(bytes) => PyBytes::new(py, bytes).into_py_any(py),
            Cell::Decimal(text) => self.parsed(&make.decimal, text),
            Cell::Json(text) => self.parsed(&make.json, text),
            Cell::Uuid(text) => self.parsed(&make.uuid, text),
            Cell::Date(text) => self.parsed(&make.date, text),
            Cell::Time(text) => self.parsed(&make.time, &with_microseconds(text)),
            Cell::Timestamp(text) | Cell::TimestampTz(text) => self.parsed(&make.timestamp, &with_microseconds(text)),
            Cell::Document(document) => self.document(document),
            Cell::Array(elements) => {
                let mut cells = Vec::with_capacity(elements.len());
                self.cells(elements, &mut cells)?;
                cells.into_py_any(py)
            }
        }
    }

    /// A value that Python's type cannot hold, such as the year 0, stays text.
    fn parsed(&self, make: &Py<PyAny>, text: &str) -> PyResult<Py<PyAny>> {
        let py = self.py;
        match make.call1(py, (text,)) {
            Err(error) if error.is_instance_of::<PyValueError>(py) => text.into_py_any(py),
            Err(error) if error.is_instance_of::<PyRecursionError>(py) => text.into_py_any(py),
            made => made,
        }
    }

    fn document(&self, document: &RawDocument) -> PyResult<Py<PyAny>> {
        let dict = PyDict::new(self.py);
        for field in document {
            let (key, value) = field.map_err(malformed)?;
            dict.set_item(key.as_str(), self.bson(value)?)?;
        }
        dict.into_py_any(self.py)
    }

    fn bson(&self, value: RawBsonRef<'_>) -> PyResult<Py<PyAny>> {
        let (py, make) = (self.py, self.make);
        match value {
            RawBsonRef::Null => Ok(py.None()),
            RawBsonRef::Boolean(value) => value.into_py_any(py),
            RawBsonRef::Int32(value) => value.into_py_any(py),
            RawBsonRef::Int64(value) => value.into_py_any(py),
            RawBsonRef::Double(value) => value.into_py_any(py),
            RawBsonRef::String(text) => text.into_py_any(py),
            RawBsonRef::Decimal128(value) => self.parsed(&make.decimal, &value.to_string()),
            RawBsonRef::DateTime(time) => make.instant.call1(py, (time.timestamp_millis(),)),
            RawBsonRef::ObjectId(id) => make.object_id.call1(py, (PyBytes::new(py, &id.bytes()),)),
            RawBsonRef::Document(document) => self.document(document),
            RawBsonRef::Array(array) => {
                let elements = array.into_iter().map(|element| self.bson(element.map_err(malformed)?));
                elements.collect::<PyResult<Vec<_>>>()?.into_py_any(py)
            }
            RawBsonRef::Binary(binary) if binary.subtype == BinarySubtype::Generic => {
                self.cell(Cell::Bytes(binary.bytes))
            }
            other => {
                let value = Bson::try_from(other).map_err(malformed)?;
                match &value {
                    Bson::Binary(binary) if let Ok(uuid) = binary.to_uuid() => {
                        self.parsed(&make.uuid, &uuid.to_string())
                    }
                    _ => make.extended.call1(py, (value.into_canonical_extjson().to_string(),)),
                }
            }
        }
    }
}

fn malformed(error: impl Display) -> PyErr {
    PyValueError::new_err(format!("the server sent a malformed document: {error}"))
}

/// Python 3.10 reads a fraction of a second only if it has three or six digits.
fn with_microseconds(text: &str) -> Cow<'_, str> {
    let Some((whole, rest)) = text.split_once('.') else { return text.into() };
    let (digits, zone) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    if digits.len() >= 6 { text.into() } else { format!("{whole}.{digits:0<6}{zone}").into() }
}
