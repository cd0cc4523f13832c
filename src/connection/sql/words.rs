//! The words of a statement, whatever their part in it.

use std::collections::{BTreeSet, HashSet};

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

#[derive(Debug, Default)]
pub struct Words {
    /// In lower case, and with its strings, which may name tables too.
    pub folded: HashSet<String>,
    /// In lower case, unless they are quoted.
    pub spelled: BTreeSet<String>,
    /// The names of its parameters, without the `$`.
    pub placeholders: HashSet<String>,
}

impl Words {
    pub fn of(tokens: &[TokenWithSpan]) -> Self {
        let mut words = Self::default();
        for TokenWithSpan { token, .. } in tokens {
            match token {
                Token::Word(word) => {
                    words.folded.insert(word.value.to_lowercase());
                    words.spelled.insert(match word.quote_style {
                        Some(_) => word.value.clone(),
                        None => word.value.to_ascii_lowercase(),
                    });
                }
                Token::SingleQuotedString(text) => words.folded.extend([text.to_lowercase()]),
                Token::Placeholder(name) => words.placeholders.extend([name[1..].to_owned()]),
                _ => {}
            }
        }
        words
    }
}
