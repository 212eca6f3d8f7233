//! Turns rows into Python's own values.

use std::borrow::Cow;
use std::fmt::Display;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyRecursionError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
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

const RECENT: usize = 128;

struct Converter<'py, 'r> {
    py: Python<'py>,
    make: &'py Makers,
    /// Strings of this result that later cells can share. Statuses, codes and MongoDB's keys repeat in every row.
    recent: [Option<(&'r str, Bound<'py, PyAny>)>; RECENT],
}

/// A list of tuples, or of dicts for MongoDB.
pub fn to_list<'py>(py: Python<'py>, rows: &Rows) -> PyResult<Bound<'py, PyList>> {
    static MAKERS: PyOnceLock<Makers> = PyOnceLock::new();
    let make = MAKERS.get_or_try_init(py, || py.import("sandal_db._cells")?.extract())?;
    let mut converter = Converter { py, make, recent: [const { None }; RECENT] };
    let (mut list, mut cells) = (Vec::with_capacity(rows.len()), Vec::new());
    for row in rows.iter() {
        list.push(match row.document() {
            Some(document) => converter.document(document)?,
            None => {
                converter.cells(row, &mut cells)?;
                PyTuple::new(py, cells.drain(..))?.into_any().unbind()
            }
        });
    }
    PyList::new(py, list)
}

impl<'r> Converter<'_, 'r> {
    fn cells(&mut self, row: Row<'r>, cells: &mut Vec<Py<PyAny>>) -> PyResult<()> {
        row.iter().try_for_each(|cell| self.cell(cell).map(|value| cells.push(value)))
    }

    fn cell(&mut self, cell: Cell<'r>) -> PyResult<Py<PyAny>> {
        let (py, make) = (self.py, self.make);
        match cell {
            Cell::Null => Ok(py.None()),
            Cell::Bool(value) => value.into_py_any(py),
            Cell::Int(value) => value.into_py_any(py),
            Cell::UInt(value) => value.into_py_any(py),
            Cell::Float(value) => value.into_py_any(py),
            Cell::Text(text) => Ok(self.string(text)),
            Cell::Bytes(bytes) => PyBytes::new(py, bytes).into_py_any(py),
            Cell::Decimal(text) => self.parsed(&make.decimal, text),
            Cell::Json(text) => self.parsed(&make.json, text),
            Cell::Uuid(text) => self.parsed(&make.uuid, text),
            Cell::Date(text) => self.parsed(&make.date, text),
            Cell::Time(text) => self.parsed(&make.time, &with_microseconds(text, "00:00:00".len())),
            Cell::Timestamp(text) | Cell::TimestampTz(text) => {
                self.parsed(&make.timestamp, &with_microseconds(text, "0000-00-00T00:00:00".len()))
            }
            Cell::Document(document) => self.document(document),
            Cell::Array(elements) => {
                let mut cells = Vec::with_capacity(elements.len());
                self.cells(elements, &mut cells)?;
                cells.into_py_any(py)
            }
        }
    }

    fn string(&mut self, text: &'r str) -> Py<PyAny> {
        let byte = |byte: Option<u8>| usize::from(byte.unwrap_or(0));
        let place = (text.len() * 31 + byte(text.bytes().next()) * 7 + byte(text.bytes().next_back())) % RECENT;
        let made = || PyString::new(self.py, text).into_any();
        let string = match self.recent.get_mut(place) {
            Some(Some((known, string))) if *known == text => string.clone(),
            Some(slot) => slot.insert((text, made())).1.clone(),
            None => made(),
        };
        string.unbind()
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

    fn document(&mut self, document: &'r RawDocument) -> PyResult<Py<PyAny>> {
        let dict = PyDict::new(self.py);
        for field in document {
            let (key, value) = field.map_err(malformed)?;
            dict.set_item(self.string(key.as_str()), self.bson(value)?)?;
        }
        dict.into_py_any(self.py)
    }

    fn bson(&mut self, value: RawBsonRef<'r>) -> PyResult<Py<PyAny>> {
        let (py, make) = (self.py, self.make);
        match value {
            RawBsonRef::Null => Ok(py.None()),
            RawBsonRef::Boolean(value) => value.into_py_any(py),
            RawBsonRef::Int32(value) => value.into_py_any(py),
            RawBsonRef::Int64(value) => value.into_py_any(py),
            RawBsonRef::Double(value) => value.into_py_any(py),
            RawBsonRef::String(text) => Ok(self.string(text)),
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
fn with_microseconds(text: &str, point: usize) -> Cow<'_, str> {
    let fraction = text.split_at_checked(point).and_then(|(whole, rest)| Some((whole, rest.strip_prefix('.')?)));
    let Some((whole, rest)) = fraction else { return text.into() };
    let (digits, zone) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    if digits.len() >= 6 { text.into() } else { format!("{whole}.{digits:0<6}{zone}").into() }
}
