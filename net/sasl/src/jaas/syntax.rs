//! The grammar: `Section { module.Class flag key="value" ...; ... };`, with Java's comments.

use std::collections::HashMap;
use std::env;

use super::Module;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

pub struct Mistake {
    pub line: usize,
    pub expected: &'static str,
}

pub fn sections(text: &str) -> Result<HashMap<String, Vec<Module>>, Mistake> {
    let mut reader = Reader { text, rest: text.trim_start_matches('\u{feff}') };
    let mut sections = HashMap::new();
    while !reader.skip_blanks().is_empty() {
        let name = reader.word("the name of a section")?;
        if sections.contains_key(&name) {
            return Err(reader.mistake("a name that no earlier section has"));
        }
        reader.expect('{', "`{` after the section's name")?;
        let mut modules = Vec::new();
        while !reader.take('}') {
            modules.push(reader.module()?);
        }
        reader.expect(';', "`;` after the section's `}`")?;
        sections.insert(name, modules);
    }
    Ok(sections)
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn module(&mut self) -> Result<Module, Mistake> {
        let class = self.word("a login module's class, or `}`")?;
        let expected = "required, requisite, sufficient or optional after the class";
        if !FLAGS.contains(&self.word(expected)?.to_lowercase().as_str()) {
            return Err(self.mistake(expected));
        }
        let mut options = HashMap::new();
        while !self.take(';') {
            let key = self.word("an option, or `;` after the last one")?;
            self.expect('=', "`=` after the option's name")?;
            let value = expand(&self.word("the option's value")?).ok_or_else(|| {
                self.mistake("user.home, user.name or user.dir in `${}`; write any other value out")
            })?;
            options.insert(key, value);
        }
        Ok(Module { class, options })
    }

    fn word(&mut self, expected: &'static str) -> Result<String, Mistake> {
        if let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.take(quote)) {
            return self.quoted(quote);
        }
        let in_word = |c: char| c.is_alphanumeric() || "$_-*.".contains(c);
        let (word, rest) =
            self.rest.split_at(self.rest.find(|c| !in_word(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        if word.is_empty() { Err(self.mistake(expected)) } else { Ok(word.into()) }
    }

    fn quoted(&mut self, quote: char) -> Result<String, Mistake> {
        let mut word = String::new();
        let mut chars = self.rest.chars();
        while let Some(c) = chars.next().filter(|&c| c != '\n') {
            if c == quote {
                self.rest = chars.as_str();
                return Ok(word);
            }
            word.extend(if c == '\\' { escaped(&mut chars) } else { Some(c) });
        }
        Err(self.mistake("a closing quote on this line"))
    }

    fn expect(&mut self, sign: char, expected: &'static str) -> Result<(), Mistake> {
        // Made first, to name the line where the sign is missing and not that of the next word.
        let mistake = self.mistake(expected);
        if self.take(sign) { Ok(()) } else { Err(mistake) }
    }

    fn take(&mut self, sign: char) -> bool {
        self.skip_blanks().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn skip_blanks(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            let (comment, end) = match self.rest.split_at_checked(2) {
                Some(("//", comment)) => (comment, "\n"),
                Some(("/*", comment)) => (comment, "*/"),
                _ => return self.rest,
            };
            self.rest = comment.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn mistake(&self, expected: &'static str) -> Mistake {
        let read = &self.text[..self.text.len() - self.rest.len()];
        Mistake { line: read.matches('\n').count() + 1, expected }
    }
}

/// What the characters after a backslash stand for.
fn escaped(chars: &mut std::str::Chars) -> Option<char> {
    let rest = chars.as_str();
    let most = if rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
    let digits = rest.chars().take(most).take_while(|c| c.is_digit(8)).count();
    if let Ok(code) = u8::from_str_radix(&rest[..digits], 8) {
        *chars = rest[digits..].chars();
        return Some(code.into());
    }
    chars.next().map(|c| match c {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        other => other,
    })
}

/// Fills in the Java properties that mean something without a JVM.
fn expand(mut value: &str) -> Option<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = value.split_once("${")
        && let Some((property, rest)) = after.split_once('}')
    {
        expanded += before;
        expanded += &match property {
            "/" | "file.separator" => "/".into(),
            "user.home" => env::home_dir()?.to_str()?.into(),
            "user.dir" => env::current_dir().ok()?.to_str()?.into(),
            "user.name" => env::var("USER").ok()?,
            _ => return None,
        };
        value = rest;
    }
    Some(expanded + value)
}
