//! JSON in the layout of ZooKeeper's library, since scripts search it for `"error" : null`.

use std::io::{Result, Write};

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{Formatter, Serializer};

pub fn indented(value: &Value) -> Vec<u8> {
    let mut serializer = Serializer::with_formatter(Vec::new(), Layout::default());
    value.serialize(&mut serializer).expect("a vector takes everything");
    serializer.into_inner()
}

#[derive(Default)]
struct Layout {
    depth: usize,
    is_empty: bool,
}

impl Layout {
    fn new_line<W: ?Sized + Write>(&self, out: &mut W, after: &str) -> Result<()> {
        write!(out, "{after}\n{:1$}", "", 2 * self.depth)
    }
}

impl Formatter for Layout {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> Result<()> {
        out.write_all(if first { b" " } else { b", " })
    }

    fn end_array<W: ?Sized + Write>(&mut self, out: &mut W) -> Result<()> {
        out.write_all(b" ]")
    }

    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> Result<()> {
        (self.depth, self.is_empty) = (self.depth + 1, true);
        out.write_all(b"{")
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> Result<()> {
        self.is_empty = false;
        self.new_line(out, if first { "" } else { "," })
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> Result<()> {
        out.write_all(b" : ")
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> Result<()> {
        self.depth -= 1;
        match std::mem::take(&mut self.is_empty) {
            true => out.write_all(b" }"),
            false => self.new_line(out, "").and_then(|()| out.write_all(b"}")),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn objects_are_indented_and_arrays_are_not() {
        let value = serde_json::json!({"b": [{"c": []}, 1], "a": {}});
        let expected = "{\n  \"b\" : [ {\n    \"c\" : [ ]\n  }, 1 ],\n  \"a\" : { }\n}";
        assert_eq!(String::from_utf8(super::indented(&value)).unwrap(), expected);
    }
}
