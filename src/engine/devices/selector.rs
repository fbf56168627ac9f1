//! A CEL selector, and what it says of a device.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use kube_cel::KubeCelExt;
use kube_cel::cel::common::ast::{CallExpr, ComprehensionExpr, Expr, ListExpr, LiteralValue};
use kube_cel::cel::parser::Parser;
use kube_cel::cel::{Context, ExecutionError, IdedExpr, Value};

use crate::name::Name;
use crate::objects::{Attribute, Device, qualified};
use crate::scheduling::Quantity;

/// The library recurses for each operator and has no limit on cost, so a tenant's expression is kept small.
const LONGEST: usize = 1000;
const MOST_SIGNS: usize = 200;
const DEEPEST: usize = 24;
const MOST_BINDINGS: usize = 4;
/// Of bound names. Each use can add a copy of a value to the next binding's.
const MOST_USES: usize = 12;
/// None of these makes much more than it is given.
const FUNCTIONS: &str = "_?_:_ _&&_ _||_ !_ _-_ _+_ _*_ _/_ _%_ _==_ _!=_ _>=_ _<=_ _>_ _<_ -_ _[_] @in \
    contains startsWith endsWith matches lowerAscii upperAscii int string \
    quantity semver compareTo isGreaterThan isLessThan asInteger major minor patch";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Refuses,
    /// It reads an attribute that the device lacks, on which the scheduler gives up.
    Fails,
    NotModelled,
    Takes,
}

/// The part of a device that an expression names. Most devices differ only in the rest, such as a serial number.
#[derive(PartialEq, Eq, Hash)]
struct Facts {
    driver: Name,
    attributes: Vec<(Name, Attribute)>,
    capacity: Vec<(Name, Quantity)>,
}

#[derive(Default)]
pub struct Selector {
    /// `None` for one that is beyond us.
    program: Option<IdedExpr>,
    names: BTreeSet<String>,
    /// Those that it looks up. Kubernetes gives an empty map for one that a device lacks.
    domains: BTreeSet<String>,
    bindings: usize,
    uses: usize,
    verdicts: RefCell<HashMap<Facts, Verdict>>,
}

impl Selector {
    pub fn new(source: &str) -> Self {
        let is_small =
            source.len() <= LONGEST && source.matches(|c: char| c.is_ascii_punctuation()).count() <= MOST_SIGNS;
        let parsed = is_small.then(|| parse(source)).flatten();
        let mut selector = Self::default();
        selector.program = parsed.and_then(|mut program| selector.prepare(&mut program, 0).map(|()| program));
        selector
    }

    /// Notes what it reads, and gives `cel.bind` the form that the library knows.
    fn prepare(&mut self, node: &mut IdedExpr, depth: usize) -> Option<()> {
        let text = |node: &IdedExpr| match &node.expr {
            Expr::Literal(LiteralValue::String(text)) => Some(text.inner().to_owned()),
            _ => None,
        };
        self.names.extend(text(node));
        let below: Vec<&mut IdedExpr> = match &mut node.expr {
            _ if depth > DEEPEST => return None,
            Expr::Ident(name) => {
                self.uses += usize::from(name != "device");
                (self.uses <= MOST_USES).then(Vec::new)?
            }
            Expr::Literal(_) => Vec::new(),
            Expr::List(list) => list.elements.iter_mut().collect(),
            Expr::Select(select) => {
                self.names.insert(select.field.clone());
                vec![&mut select.operand]
            }
            Expr::Call(call) if call.func_name == "bind" => {
                self.bindings += 1;
                call.args.iter_mut().try_for_each(|argument| self.prepare(argument, depth + 1))?;
                node.expr = binding(call).filter(|_| self.bindings <= MOST_BINDINGS)?;
                return Some(());
            }
            Expr::Call(call) if FUNCTIONS.split(' ').any(|known| known == call.func_name) => {
                self.domains.extend(call.args.get(1).filter(|_| call.func_name == "_[_]").and_then(text));
                call.target.as_deref_mut().into_iter().chain(&mut call.args).collect()
            }
            _ => return None,
        };
        below.into_iter().try_for_each(|node| self.prepare(node, depth + 1))
    }

    pub fn judge(&self, driver: &Name, device: &Device) -> Verdict {
        let Some(program) = &self.program else { return Verdict::NotModelled };
        let is_named = |name: &Name| {
            let (domain, own) = qualified(name, driver);
            self.names.contains(own) || (self.names.contains(domain) && !self.domains.contains(domain))
        };
        let facts = Facts {
            driver: driver.clone(),
            attributes: device
                .attributes
                .iter()
                .filter(|(name, _)| is_named(name))
                .map(|(name, own)| (name.clone(), own.clone()))
                .collect(),
            capacity: device
                .capacity
                .iter()
                .filter(|(name, _)| is_named(name))
                .map(|(name, own)| (name.clone(), own.value))
                .collect(),
        };
        *self.verdicts.borrow_mut().entry(facts).or_insert_with_key(|facts| match self.run(program, facts) {
            Ok(Value::Bool(true)) => Verdict::Takes,
            Ok(Value::Bool(false)) => Verdict::Refuses,
            Err(ExecutionError::NoSuchKey(name)) if *name != "allowMultipleAllocations" => Verdict::Fails,
            _ => Verdict::NotModelled,
        })
    }

    fn run(&self, program: &IdedExpr, facts: &Facts) -> Result<Value, ExecutionError> {
        let mut context = Context::default().with_all();
        let made = |function: &str, text: String| {
            let argument = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::String(text.into())) };
            let call = CallExpr { func_name: function.to_owned(), target: None, args: vec![argument] };
            context.resolve(&IdedExpr { id: 0, expr: Expr::Call(call) })
        };
        let of_attribute = |own: &Attribute| match &own.version {
            Some(version) => made("semver", version.to_string()),
            None => Ok((own.int.map(Value::from).or(own.bool.map(Value::from)))
                .unwrap_or_else(|| own.string.as_deref().unwrap_or_default().into())),
        };
        let attributes = facts.attributes.iter().map(|(name, own)| (name, of_attribute(own)));
        let capacity = facts.capacity.iter().map(|(name, amount)| (name, made("quantity", amount.to_string())));
        let device = HashMap::from([
            ("driver", Value::from(facts.driver.as_str())),
            ("attributes", self.by_domain(&facts.driver, attributes)?),
            ("capacity", self.by_domain(&facts.driver, capacity)?),
        ]);
        context.add_variable_from_value("device", device);
        context.resolve(program)
    }

    fn by_domain<'a>(
        &'a self,
        driver: &'a str,
        entries: impl Iterator<Item = (&'a Name, Result<Value, ExecutionError>)>,
    ) -> Result<Value, ExecutionError> {
        let mut all: HashMap<&str, HashMap<&str, Value>> =
            self.domains.iter().map(|own| (own.as_str(), HashMap::new())).collect();
        for (name, value) in entries {
            let (domain, own) = qualified(name, driver);
            all.entry(domain).or_default().insert(own, value?);
        }
        Ok(all.into())
    }
}

/// The parser's frames are so large that even a small expression can overflow an ordinary stack.
fn parse(source: &str) -> Option<IdedExpr> {
    let work = || Parser::new().max_recursion_depth(DEEPEST as u16).parse(source).ok();
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work).ok()?.join().ok()?
    })
}

/// A loop over nothing, whose accumulator is the bound name.
fn binding(call: &CallExpr) -> Option<Expr> {
    let [IdedExpr { expr: Expr::Ident(name), .. }, value, body] = &call.args[..] else { return None };
    Some(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: IdedExpr { id: 0, expr: Expr::List(ListExpr::default()) },
        accu_var: name.clone(),
        accu_init: value.clone(),
        result: body.clone(),
        ..ComprehensionExpr::default()
    })))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(source: &str) -> Verdict {
        let device =
            serde_json::json!({"attributes": {"model": {"string": "a100"}}, "capacity": {"memory": {"value": "40Gi"}}});
        Selector::new(source).judge(&"gpu.example.com".into(), &serde_json::from_value(device).unwrap())
    }

    #[test]
    fn a_missing_attribute_fails_and_a_missing_domain_is_empty() {
        assert_eq!(judge("device.attributes['gpu.example.com'].modle == 'a100'"), Verdict::Fails);
        assert_eq!(judge("has(device.attributes['other.example.com'].model)"), Verdict::Refuses);
        assert_eq!(judge("cel.bind(own, device.attributes['gpu.example.com'], own.model == 'a100')"), Verdict::Takes);
    }

    #[test]
    fn a_costly_expression_is_not_run() {
        let chain = format!("{}1 == 1", "1+".repeat(190));
        let nested = format!("{}true{}", "(".repeat(95), ")".repeat(95));
        let doubling = format!("cel.bind(a, 'text', cel.bind(b, {}a, b+b+b+b+b+b == a))", "a+".repeat(9));
        let broken = ["", "device.", "\"", "1 +", "[1,", "a{b:1}", "\u{0}é"];
        for source in
            [&chain, &nested, &doubling, "[1, 2].all(a, [1, 2].all(b, true))", "'a'.replace('a', 'aa') == 'aa'"]
                .into_iter()
                .chain(broken)
        {
            assert_eq!(judge(source), Verdict::NotModelled, "{source}");
        }
    }
}
