//! Splits a line into words as zkCli does.
//!
//! A quote counts only at the start of a word, so JSON needs no quoting unless it holds a space.
//! There are no escapes, and a quote that is never closed is dropped.

pub fn split(line: &str) -> Vec<String> {
    let (mut words, mut rest) = (Vec::new(), line.trim_ascii_start());
    while let Some(first) = rest.chars().next() {
        let (word, after) = match first {
            '"' | '\'' => match rest[1..].split_once(first) {
                Some((word, after)) => (Some(word), after),
                None => (None, &rest[1..]),
            },
            _ => {
                let end = rest.find(|c: char| c.is_ascii_whitespace()).unwrap_or(rest.len());
                (Some(&rest[..end]), &rest[end..])
            }
        };
        words.extend(word.map(String::from));
        rest = after.trim_ascii_start();
    }
    words
}

/// Where the word that is still being typed at the end of `line` starts, with any opening quote.
pub fn last_start(line: &str) -> usize {
    let (mut start, mut quote) = (0, None);
    for (at, c) in line.char_indices() {
        match quote {
            Some(open) if c == open => quote = None,
            None if at == start && matches!(c, '"' | '\'') => quote = Some(c),
            None if c.is_ascii_whitespace() => start = at + 1,
            _ => {}
        }
    }
    start
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn either_quote_groups_words() {
        assert_eq!(split(r#"  set "/a b"	'say "hi"' "" "#), ["set", "/a b", r#"say "hi""#, ""]);
        assert_eq!(split(r#""a"'b'c"#), ["a", "b", "c"]);
    }

    #[test]
    fn a_quote_inside_a_word_is_an_ordinary_character() {
        assert_eq!(split(r#"{"k":"a\"b"} it's"#), [r#"{"k":"a\"b"}"#, "it's"]);
    }

    #[test]
    fn an_unclosed_quote_is_dropped() {
        assert_eq!(split(r#"a "b c"#), ["a", "b", "c"]);
        assert!(split(" ' ").is_empty());
    }
}
