//! Splits a script into statements, and parses those that DataFusion does not know.

use datafusion::common::{
    DataFusionError, ScalarValue, TableReference, plan_datafusion_err, plan_err,
};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::parameters::Parameters;
use super::plan::Sql;
use super::words::Words;
use crate::connection::error::{Error, Place};
use crate::strict::{self, tokenize};

type Result<T, E = DataFusionError> = std::result::Result<T, E>;

/// A parsed statement, for [`Connection::run`](crate::connection::Connection::run).
#[derive(Debug)]
pub struct Statement {
    pub(crate) action: Action,
    pub(crate) words: Words,
    pub(crate) parameters: Parameters,
    pub(crate) place: Option<Place>,
}

#[derive(Debug)]
pub enum Action {
    Run(Sql),
    Summarize(Sql),
    ExplainSummary(Sql),
    Cache(TableReference, Option<Sql>),
    Uncache { name: TableReference, if_exists: bool },
}

impl Statement {
    /// Parses exactly one statement.
    pub fn parse(sql: &str) -> Result<Self, Error> {
        let all = <[Self; 1]>::try_from(Self::parse_all(sql)?);
        let count = |all: Vec<_>| plan_datafusion_err!("expected one statement, not {}", all.len());
        Ok(all.map(|[only]| only).map_err(count)?)
    }

    /// Parses statements with semicolons between them. If there are several, each one's errors give
    /// its number and its first line.
    pub fn parse_all(sql: &str) -> Result<Vec<Self>, Error> {
        let mut tokens = tokenize(sql.trim_start_matches('\u{feff}'))?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let pieces = tokens.split(|token| token.token == Token::SemiColon);
        let pieces = Vec::from_iter(pieces.filter(|piece| !piece.is_empty()));
        let parse = |(piece, number): (&&[TokenWithSpan], usize)| {
            let place =
                (pieces.len() > 1).then(|| Place { number, line: piece[0].span.start.line });
            let placed = |error| Error::from(error).at(place);
            let tokens = numbering_placeholders(piece).map_err(placed)?;
            let action = parse_action(&tokens).map_err(placed)?;
            Ok(Self { action, words: Words::of(&tokens), parameters: Parameters::new(), place })
        };
        pieces.iter().zip(1..).map(parse).collect()
    }

    /// Gives `$name` a value. The first `?`, like `$1`, has the name `1`.
    pub fn bind(mut self, name: &str, value: impl Into<ScalarValue>) -> Result<Self, Error> {
        if !self.words.placeholders.contains(name) {
            return Err(plan_datafusion_err!("the statement has no parameter ${name}").into());
        }
        self.parameters.insert(name.into(), value.into());
        Ok(self)
    }

    /// Whether it is DataFusion's own `EXPLAIN`, whose rows do not say why work stays on the CPU.
    pub fn is_explain(&self) -> bool {
        matches!(&self.action, Action::Run(sql) if sql.0.is_explain())
    }
}

fn numbering_placeholders(tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = tokens.to_vec();
    let placeholders = tokens.iter_mut().filter_map(|it| match &mut it.token {
        Token::Placeholder(name) => Some(name),
        _ => None,
    });
    let (unnamed, named): (Vec<_>, Vec<_>) = placeholders.partition(|name| *name == "?");
    if let (Some(_), Some(name)) = (unnamed.first(), named.first()) {
        return plan_err!("a statement cannot have both ? and {name}");
    }
    for (name, number) in unnamed.into_iter().zip(1..) {
        *name = format!("${number}");
    }
    Ok(tokens)
}

fn is_word(token: Option<&TokenWithSpan>, expected: &str) -> bool {
    matches!(token.map(|it| &it.token), Some(Token::Word(word))
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

fn keyword(word: &str) -> TokenWithSpan {
    TokenWithSpan::wrap(Token::make_keyword(word))
}

fn parse_action(tokens: &[TokenWithSpan]) -> Result<Action> {
    let is = |at: usize, word| is_word(tokens.get(at), word);
    if is(0, "CACHE") || is(0, "UNCACHE") {
        parse_cache(tokens)
    } else if is(0, "SUMMARIZE") {
        parse_query(&as_query(&tokens[1..])).map(Action::Summarize)
    } else if is(0, "EXPLAIN") && is(1, "SUMMARY") {
        parse_query(&tokens[2..]).map(Action::ExplainSummary)
    } else if is(0, "DESCRIBE") || is(0, "DESC") {
        parse_sql(&[&tokens[..1], &as_query(&tokens[1..])].concat()).map(Action::Run)
    } else {
        parse_sql(tokens).map(Action::Run)
    }
}

/// The tokens are a query, or what may follow `FROM`.
fn as_query(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let starts = |word| is_word(tokens.first(), word);
    if tokens.is_empty() || ["SELECT", "WITH", "FROM", "VALUES"].into_iter().any(starts) {
        return tokens.into();
    }
    let table = &tokens[usize::from(starts("TABLE"))..];
    [&[keyword("FROM")], table].concat()
}

fn parse_sql(tokens: &[TokenWithSpan]) -> Result<Sql> {
    let parsed = strict::Statement::parse_tokens(tokens.into())?.pop();
    parsed.map(Sql).ok_or_else(|| plan_datafusion_err!("the statement ends before its query"))
}

fn parse_query(tokens: &[TokenWithSpan]) -> Result<Sql> {
    match parse_sql(tokens)? {
        sql if sql.0.is_query() => Ok(sql),
        _ => plan_err!("expected a query, not {}", tokens[0]),
    }
}

/// `CACHE TABLE name [(column, ...) | AS query]`, or `UNCACHE TABLE [IF EXISTS] name`.
fn parse_cache(tokens: &[TokenWithSpan]) -> Result<Action> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens.into());
    let is_uncache = is_word(Some(&parser.next_token()), "UNCACHE");
    parser.expect_keyword_is(Keyword::TABLE)?;
    let if_exists = is_uncache && parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS]);
    let start = parser.index();
    let name = object_name_to_table_reference(parser.parse_object_name(false)?, true)?;
    let (table, rest) = tokens[start..].split_at(parser.index() - start);
    let unexpected =
        |expected| -> Result<Action, ParserError> { parser.expected_ref(expected, &rest[0]) };
    let rows = match rest {
        [] if is_uncache => return Ok(Action::Uncache { name, if_exists }),
        _ if is_uncache => return Ok(unexpected("end of statement")?),
        [] => None,
        [first, query @ ..] if is_word(Some(first), "AS") => Some(parse_query(query)?),
        [open, columns @ .., close] if *open == Token::LParen && *close == Token::RParen => {
            Some(parse_query(&[&[keyword("SELECT")], columns, &[keyword("FROM")], table].concat())?)
        }
        _ => return Ok(unexpected("AS, or columns in brackets")?),
    };
    Ok(Action::Cache(name, rows))
}
