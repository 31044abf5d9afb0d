//! One line of output, as text or as JSON. Whatever a client wrote stays inert in both.

use std::fmt::{self, Display, Formatter, Write};

pub type Fields = Vec<(&'static str, Value)>;

pub enum Value {
    Null,
    Number(i128),
    /// Made by this program, and free of spaces.
    Word(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Record(Fields),
}

pub fn number(number: impl Into<i128>) -> Value {
    Value::Number(number.into())
}

/// Zxids and session ids are words, since many JSON readers round numbers of 64 bits.
pub fn word(word: impl Display) -> Value {
    Value::Word(word.to_string())
}

pub fn bytes(bytes: impl Into<Vec<u8>>) -> Value {
    Value::Bytes(bytes.into())
}

pub struct Line {
    pub kind: &'static str,
    pub fields: Fields,
    pub is_json: bool,
}

impl Display for Line {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.is_json {
            write!(f, "{{\"type\":\"{}\",", self.kind)?;
            json_fields(f, &self.fields)?;
            f.write_char('}')
        } else {
            write!(f, "{} ", self.kind)?;
            text_fields(f, &self.fields)
        }
    }
}

fn join<T>(
    f: &mut Formatter,
    items: &[T],
    separator: &str,
    write: impl Fn(&mut Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    items.iter().enumerate().try_for_each(|(index, item)| {
        f.write_str(if index > 0 { separator } else { "" })?;
        write(f, item)
    })
}

fn text_fields(f: &mut Formatter, fields: &Fields) -> fmt::Result {
    join(f, fields, " ", |f, (name, value)| write!(f, "{name}=").and_then(|()| text(f, value)))
}

fn text(f: &mut Formatter, value: &Value) -> fmt::Result {
    match value {
        Value::Null => f.write_str("null"),
        Value::Number(number) => write!(f, "{number}"),
        Value::Word(word) => f.write_str(word),
        Value::Bytes(bytes) => {
            f.write_char('"')?;
            for chunk in bytes.utf8_chunks() {
                // It spells out control characters, and those that reorder or hide text.
                write!(f, "{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())?;
            }
            f.write_char('"')
        }
        Value::List(items) => {
            f.write_char('[').and(join(f, items, " ", text)).and(f.write_char(']'))
        }
        Value::Record(fields) => {
            f.write_char('(').and(text_fields(f, fields)).and(f.write_char(')'))
        }
    }
}

fn json_fields(f: &mut Formatter, fields: &Fields) -> fmt::Result {
    join(f, fields, ",", |f, (name, value)| write!(f, "\"{name}\":").and_then(|()| json(f, value)))
}

fn json(f: &mut Formatter, value: &Value) -> fmt::Result {
    match value {
        Value::Null | Value::Number(_) => text(f, value),
        Value::Word(word) => json_string(f, word),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => json_string(f, text),
            Err(_) => {
                f.write_str("{\"hex\":\"")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_str("\"}")
            }
        },
        Value::List(items) => {
            f.write_char('[').and(join(f, items, ",", json)).and(f.write_char(']'))
        }
        Value::Record(fields) => {
            f.write_char('{').and(json_fields(f, fields)).and(f.write_char('}'))
        }
    }
}

/// Printable ASCII only, which is more than JSON asks, so that it is safe on a terminal too.
fn json_string(f: &mut Formatter, text: &str) -> fmt::Result {
    f.write_char('"')?;
    text.encode_utf16().try_for_each(|unit| match u8::try_from(unit).map(char::from) {
        Ok(c @ ('"' | '\\')) => write!(f, "\\{c}"),
        Ok(c @ ' '..='~') => f.write_char(c),
        _ => write!(f, "\\u{unit:04x}"),
    })?;
    f.write_char('"')
}
