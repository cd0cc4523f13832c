//! Each folder of `src/` uses only those before it in [`LAYERS`], and no folder has an import cycle.
//!
//! A use counts against the file that defines the name, whatever re-exports lie between. A type's
//! file depends on every file that adds methods to it. Code under `#[cfg(test)]` is not checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{env, fs};

const LAYERS: &str = "error device table column sort parquet ir strict functions optimizer codegen \
                      runtime operators planner session distributed files connection harness lib";

fn string_length(text: &str) -> usize {
    let mut end = 1;
    while text.as_bytes()[end] != b'"' {
        end += if text.as_bytes()[end] == b'\\' { 2 } else { 1 };
    }
    end + 1
}

/// Identifiers, `::`, `->` and single characters. Comments and literals are dropped.
fn tokenize(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let past = |start: usize, end: &str| start + text[start..].find(end).unwrap() + end.len();
        let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let hashes = text[word..].bytes().take_while(|&byte| byte == b'#').count();
        let is_raw = matches!(&text[..word], "r" | "br") && text[word + hashes..].starts_with('"');
        let (length, is_token) = match first {
            _ if is_raw => (past(word + hashes + 1, &format!("\"{}", "#".repeat(hashes))), false),
            '/' if text.starts_with("//") => (past(0, "\n"), false),
            '/' if text.starts_with("/*") => (past(2, "*/"), false),
            '\'' if text.starts_with("'\\") => (past(3, "'"), false),
            '\'' if text.chars().nth(2) == Some('\'') => (past(1, "'"), false),
            '"' => (string_length(text), false),
            _ if text.starts_with("::") || text.starts_with("->") => (2, true),
            _ => (word.max(first.len_utf8()), !first.is_whitespace()),
        };
        tokens.extend(is_token.then_some(&text[..length]));
        text = &text[length..];
    }
    tokens
}

/// Splits `tokens` after the `close` that matches the first `open`.
fn split_group<'a>(tokens: &'a [&str], open: &str, close: &str) -> (&'a [&'a str], &'a [&'a str]) {
    let mut depth = 0;
    let end = tokens.iter().position(|&token| {
        depth += i32::from(token == open) - i32::from(token == close);
        token == close && depth == 0
    });
    tokens.split_at(end.unwrap() + 1)
}

/// What follows the item, field or statement that `tokens` start with.
fn skip_item<'a>(mut tokens: &'a [&'a str]) -> &'a [&'a str] {
    let mut is_field = true;
    loop {
        is_field &= !matches!(tokens[0], "fn" | "impl" | "struct" | "static" | "const" | "type");
        tokens = match tokens[0] {
            "{" => return split_group(tokens, "{", "}").1,
            "(" => split_group(tokens, "(", ")").1,
            "[" => split_group(tokens, "[", "]").1,
            "," if is_field => return tokens,
            ";" | "}" => return tokens,
            _ => &tokens[1..],
        };
    }
}

type Path = Vec<String>;

/// The path, such as `a::b::C`, that `tokens` start with.
fn leading_path(tokens: &[&str]) -> Path {
    let more = tokens[1..].chunks_exact(2).take_while(|pair| pair[0] == "::").map(|pair| pair[1]);
    tokens[..1].iter().copied().chain(more).map(String::from).collect()
}

#[derive(Default)]
struct Module {
    file: String,
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, Path>,
    paths: Vec<Path>,
    /// The types of its inherent `impl` blocks.
    impls: Vec<Path>,
}

impl Module {
    fn add_use_tree(&mut self, tokens: &[&str]) {
        let (mut path, mut prefixes) = (Path::new(), vec![0]);
        for (at, &token) in tokens.iter().enumerate() {
            match token {
                "{" => prefixes.push(path.len()),
                "}" => drop(prefixes.pop()),
                "," => path.truncate(prefixes[prefixes.len() - 1]),
                "::" | "as" => {}
                _ => {
                    let is_alias = at > 0 && tokens[at - 1] == "as";
                    path.extend((!is_alias && token != "self").then(|| token.into()));
                    if !matches!(tokens.get(at + 1), Some(&"::" | &"as")) {
                        let name = if is_alias { token } else { &path[path.len() - 1] };
                        self.imports.insert(name.into(), path.clone());
                        self.paths.push(path.clone());
                    }
                }
            }
        }
    }
}

/// A crate's modules, by their paths from its root.
struct Crate<'a> {
    read: &'a dyn Fn(&str) -> Option<String>,
    root_folder: &'a str,
    modules: BTreeMap<Path, Module>,
}

impl Crate<'_> {
    fn add_file(&mut self, name: Path) {
        let stem = format!("{}{}", self.root_folder, name.join("/"));
        let endings = if name.is_empty() { ["lib.rs", "main.rs"] } else { [".rs", "/mod.rs"] };
        let mut files = endings.into_iter().map(|ending| format!("{stem}{ending}"));
        let (text, file) = files.find_map(|file| Some(((self.read)(&file)?, file))).expect(&stem);
        self.add_module(name, &file, &tokenize(&text));
    }

    fn add_module<'a>(&mut self, name: Path, file: &str, mut tokens: &'a [&'a str]) {
        let mut module = Module { file: file.into(), ..Module::default() };
        let child = |child: &str| [&name[..], &[child.into()]].concat();
        while !tokens.is_empty() {
            tokens = match tokens {
                ["#", "[", "cfg", "(", "test", ")", "]", rest @ ..] => skip_item(rest),
                ["mod", inner, ";", rest @ ..] => {
                    self.add_file(child(inner));
                    rest
                }
                ["mod", inner, rest @ ..] => {
                    let (body, rest) = split_group(rest, "{", "}");
                    self.add_module(child(inner), file, body);
                    rest
                }
                ["use", rest @ ..] if rest[0] != "<" => {
                    let (tree, rest) = rest.split_at(rest.iter().position(|&t| t == ";").unwrap());
                    module.add_use_tree(tree);
                    rest
                }
                [";" | "{" | "}" | "]", "impl", rest @ ..] => {
                    let header = if rest[0] == "<" { split_group(rest, "<", ">").1 } else { rest };
                    let end = header.iter().find(|&&token| matches!(token, "for" | "where" | "{"));
                    module.impls.extend((end != Some(&"for")).then(|| leading_path(header)));
                    rest
                }
                [_, "::", ..] => {
                    let path = leading_path(tokens);
                    let rest = &tokens[2 * path.len() - 1..];
                    module.paths.push(path);
                    rest
                }
                _ => &tokens[1..],
            };
        }
        self.modules.insert(name, module);
    }

    /// The defining file and the name of the item at `path`, unless it is a module or foreign.
    fn resolve(
        &self,
        scope: &[String],
        path: &[String],
        is_qualified: bool,
    ) -> Option<(&str, String)> {
        let (first, rest) = path.split_first()?;
        let (module, child) = (&self.modules[scope], [scope, &path[..1]].concat());
        let is_child = self.modules.contains_key(&child);
        // `use anyhow::anyhow` does not shadow the crate that it names.
        let import = module.imports.get(first).filter(|import| is_child || import[0] != *first);
        match (first.as_str(), import) {
            ("crate", _) => self.resolve(&[], rest, true),
            ("self", _) => self.resolve(scope, rest, true),
            ("super", _) => self.resolve(&scope[..scope.len() - 1], rest, true),
            ("*", _) => Some((&module.file, first.clone())),
            _ if is_child && (import.is_none() || !rest.is_empty()) => {
                self.resolve(&child, rest, true)
            }
            (_, Some(import)) => self.resolve(scope, &[import, rest].concat(), false),
            (_, None) => is_qualified.then_some((&module.file, first.clone())),
        }
    }
}

/// For each folder and each two of its entries, why the first depends on the second.
type Graph = BTreeMap<(String, String, String), BTreeSet<String>>;

fn dependencies(root_folder: &str, read: &dyn Fn(&str) -> Option<String>) -> Graph {
    let mut source = Crate { read, root_folder, modules: BTreeMap::new() };
    source.add_file(Path::new());
    let mut graph = Graph::new();
    let mut add = |from: &str, to: &str, reason: String| {
        let (from, to): (Vec<_>, Vec<_>) = (from.split('/').collect(), to.split('/').collect());
        if let Some(at) = from.iter().zip(&to).position(|(from, to)| from != to) {
            let edge = (from[..at].join("/"), from[at].into(), to[at].into());
            graph.entry(edge).or_default().insert(reason);
        }
    };
    for (name, Module { file, paths, impls, .. }) in &source.modules {
        let resolve = |path: &Path| source.resolve(name, path, false);
        for (definer, item) in paths.iter().filter_map(resolve) {
            add(file, definer, format!("{item} in {file}"));
        }
        for (definer, item) in impls.iter().filter_map(resolve) {
            add(definer, file, format!("impl {item} in {file}"));
        }
    }
    graph
}

fn reaches(graph: &Graph, folder: &str, start: &str, goal: &str) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(entry) = pending.pop() {
        let edges = graph.keys().filter(|(within, from, _)| within == folder && from == entry);
        pending.extend(edges.map(|(.., to)| to.as_str()).filter(|&to| seen.insert(to)));
    }
    seen.contains(goal)
}

/// A line for each edge that goes up the layers or lies on a cycle.
fn violations(graph: &Graph) -> Vec<String> {
    let layer = |name: &str| {
        let name = name.trim_end_matches(".rs");
        let layer = LAYERS.split(' ').position(|layer| layer == name);
        layer.unwrap_or_else(|| panic!("src/{name} is not in LAYERS"))
    };
    let describe = |((folder, from, to), reasons): (&(String, String, String), &BTreeSet<_>)| {
        let fault = match folder.as_str() {
            "src" => (layer(from) < layer(to)).then_some("upward")?,
            _ => reaches(graph, folder, to, from).then_some("cycle")?,
        };
        let reasons = Vec::from_iter(reasons.iter().cloned()).join(", ");
        Some(format!("{fault} in {folder}: {from} -> {to} ({reasons})"))
    };
    graph.iter().filter_map(describe).collect()
}

#[test]
fn folders_are_layered_and_have_no_cycles() {
    let checkout = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo test sets it"));
    let read = |file: &str| fs::read_to_string(checkout.join(file)).ok();
    let found = ["src/", "src/bin/dfcuda/"].map(|root| violations(&dependencies(root, &read)));
    assert!(found.concat().is_empty(), "\n{}", found.concat().join("\n"));
}

#[test]
fn hidden_violations_are_found() {
    let files = BTreeMap::from([
        ("src/lib.rs", "mod device; mod table; pub use table::Table as Map;"),
        ("src/device.rs", r#"fn f() { ('"', "\" crate::table::Quoted", crate::Map::new()); }"#),
        ("src/table/mod.rs", "mod a; mod b; mod c; mod d; pub use {a::Table, b::{self as e, B}};"),
        ("src/table/a.rs", "use super::{e, d::D}; pub struct Table(e::B); impl Clone for D {}"),
        ("src/table/b.rs", "use crate::Map; #[cfg(test)] mod tests { use crate::table::c::C; }"),
        ("src/table/c.rs", "use super::d::D; impl<T> D<T> {}"),
        ("src/table/d.rs", "pub struct D<T>(T); // super::B\n"),
    ]);
    let found = violations(&dependencies("src/", &|file| files.get(file).map(|&text| text.into())));
    let expected = [
        "upward in src: device.rs -> table (Table in src/device.rs)",
        "cycle in src/table: a.rs -> b.rs (B in src/table/a.rs)",
        "cycle in src/table: b.rs -> a.rs (Table in src/table/b.rs)",
        "cycle in src/table: c.rs -> d.rs (D in src/table/c.rs)",
        "cycle in src/table: d.rs -> c.rs (impl D in src/table/c.rs)",
    ];
    assert_eq!(found, expected);
}
