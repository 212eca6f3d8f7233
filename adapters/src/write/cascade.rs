//! Follows foreign keys from a write's rows, and builds the queries that count what they reach.
//!
//! Each way in which a table changes is a node, and becomes one common table expression that selects its rows from
//! those of the nodes before it. A key that points at its own table makes that expression recursive.

use std::collections::BTreeSet;
use std::sync::Arc;

use sandal_core::{Dialect, TableName};

use crate::engine::{Event, OnChange, Reference, Relation};
use crate::{Database, Result};

/// A cycle through several tables is followed this often. If the last round still finds rows, there is no count.
const ROUNDS: usize = 4;

/// More ways to change than this are not followed, and there is no count.
const MAX_NODES: usize = 500;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Effect {
    Delete,
    /// These columns change, or any if there are none.
    Update(Vec<String>),
    /// `TRUNCATE … CASCADE`, which empties every table that refers to this one.
    Truncate,
}

impl Effect {
    pub fn event(&self) -> Event {
        match self {
            Self::Delete => Event::Delete,
            Self::Update(_) => Event::Update,
            Self::Truncate => Event::Truncate,
        }
    }

    /// What this does to the rows that refer to the changed ones through `key`.
    fn through(&self, key: &Reference) -> Option<Self> {
        let is_key = |name: &String| key.columns.iter().any(|(_, parent)| parent.eq_ignore_ascii_case(name));
        let updated = || Self::Update(key.columns.iter().map(|(child, _)| child.clone()).collect());
        match (self, key.on_delete, key.on_update) {
            (Self::Truncate, ..) => Some(Self::Truncate),
            (Self::Delete, OnChange::Cascade, _) => Some(Self::Delete),
            (Self::Delete, OnChange::Reset, _) => Some(updated()),
            (Self::Delete, OnChange::Refuse, _) | (Self::Update(_), _, OnChange::Refuse) => None,
            (Self::Update(columns), ..) => (columns.is_empty() || columns.iter().any(is_key)).then(updated),
        }
    }
}

pub(super) struct Node {
    pub relation: Arc<Relation>,
    pub effect: Effect,
}

struct Edge {
    parent: usize,
    child: usize,
    columns: Vec<(String, String)>,
}

/// The queries that count the rows reached in one table.
pub(super) struct Reach {
    pub relation: Arc<Relation>,
    /// Each row once, leaving out those that the write selects itself.
    pub distinct: String,
    /// Where an engine may change one row twice, these add up to the most changes.
    pub changes: Vec<String>,
    /// In a cycle, the same as `distinct` one round earlier.
    pub earlier: Option<String>,
}

/// The first node is the write itself.
pub(super) struct Graph {
    dialect: Dialect,
    pub nodes: Vec<Node>,
    edges: Vec<Edge>,
    /// Every key was followed.
    pub complete: bool,
}

impl Graph {
    pub async fn explore(database: &Database, relation: Relation, effect: Effect) -> Result<Self> {
        let nodes = vec![Node { relation: Arc::new(relation), effect }];
        let mut graph = Self { dialect: database.dialect(), nodes, edges: Vec::new(), complete: true };
        let mut parent = 0;
        while let Some(node) = graph.nodes.get(parent) {
            let (relation, effect) = (Arc::clone(&node.relation), node.effect.clone());
            for key in &relation.children {
                let Some(effect) = effect.through(key) else { continue };
                match graph.node(database, &key.child, effect).await? {
                    Some(child) => graph.edges.push(Edge { parent, child, columns: key.columns.clone() }),
                    None => graph.complete = false,
                }
            }
            parent += 1;
        }
        Ok(graph)
    }

    async fn node(&mut self, database: &Database, table: &TableName, effect: Effect) -> Result<Option<usize>> {
        let is_same = |node: &Node| node.relation.name == *table && node.effect == effect;
        if let Some(index) = self.nodes.iter().skip(1).position(is_same) {
            return Ok(Some(index + 1));
        }
        let relation = match self.nodes.iter().find(|node| node.relation.name == *table) {
            _ if self.nodes.len() >= MAX_NODES => None,
            Some(node) => Some(Arc::clone(&node.relation)),
            None => database.engine().relation(table, &database.context).await?.map(Arc::new),
        };
        Ok(relation.map(|relation| {
            self.nodes.push(Node { relation, effect });
            self.nodes.len() - 1
        }))
    }

    /// The columns that the query for the write's own rows must select.
    pub fn root_columns(&self) -> Vec<String> {
        self.columns(0).into_iter().map(|column| self.dialect.quote(column)).collect()
    }

    fn columns(&self, node: usize) -> BTreeSet<&str> {
        let keys = self.edges.iter().filter(|edge| edge.parent == node).flat_map(|edge| &edge.columns);
        let identity = self.nodes.first().filter(|root| node == 0 && self.returns_to(root)).map(|_| self.identity());
        keys.map(|(_, parent)| parent.as_str()).chain(identity.into_iter().flatten()).collect()
    }

    fn returns_to(&self, root: &Node) -> bool {
        self.nodes.iter().skip(1).any(|node| node.relation.name == root.relation.name)
    }

    /// Columns that tell the rows of the write's table apart.
    fn identity(&self) -> Vec<&str> {
        match self.nodes.first().map(|root| &root.relation.primary_key).filter(|key| !key.is_empty()) {
            Some(key) => key.iter().map(String::as_str).collect(),
            None => self.edges.iter().take(1).flat_map(|edge| &edge.columns).map(|(_, name)| name.as_str()).collect(),
        }
    }

    /// The nodes with parents first, as far as cycles allow.
    fn order(&self) -> Vec<usize> {
        fn visit(edges: &[Edge], node: usize, seen: &mut BTreeSet<usize>, done: &mut Vec<usize>) {
            if seen.insert(node) {
                edges.iter().filter(|edge| edge.parent == node).for_each(|edge| visit(edges, edge.child, seen, done));
                done.push(node);
            }
        }
        let mut done = Vec::new();
        visit(&self.edges, 0, &mut BTreeSet::new(), &mut done);
        done.reverse();
        done
    }

    /// One count for each table that is reached, given `root`, which selects [`root_columns`](Self::root_columns).
    pub fn reaches(&self, root: &str) -> Vec<Reach> {
        let order = self.order();
        let rank = |node: usize| order.iter().position(|other| *other == node);
        let cyclic = self.edges.iter().any(|edge| rank(edge.parent) > rank(edge.child));
        let mut sets = Sets { graph: self, root, definitions: Vec::new(), latest: vec![None; self.nodes.len()] };
        let mut earlier = None;
        for round in 0..if cyclic { ROUNDS } else { 1 } {
            earlier = (round > 0).then(|| sets.clone());
            order.iter().skip(1).for_each(|node| sets.define(*node));
        }
        let mut seen = BTreeSet::new();
        let tables = self.nodes.iter().skip(1).map(|node| &node.relation).filter(|table| seen.insert(&table.sql));
        let reach = |relation: &Arc<Relation>| {
            let node_of = |edge: &Edge| self.nodes.get(edge.child).filter(|node| node.relation.sql == relation.sql);
            let edges: Vec<_> = self.edges.iter().filter(|edge| node_of(edge).is_some()).collect();
            let is_root = self.nodes.first().is_some_and(|root| root.relation.name == relation.name);
            let updates = edges.iter().filter_map(|edge| node_of(edge)).any(|node| node.effect != Effect::Delete);
            let repeats = updates && (is_root || edges.len() > 1);
            Reach {
                relation: Arc::clone(relation),
                distinct: sets.count(relation, &edges, is_root),
                changes: edges.iter().filter(|_| repeats).map(|edge| sets.count(relation, &[edge], false)).collect(),
                earlier: earlier.as_ref().map(|sets| sets.count(relation, &edges, is_root)),
            }
        };
        tables.map(reach).collect()
    }
}

/// The common table expressions so far. `sandal_0` is the write's own rows.
#[derive(Clone)]
struct Sets<'a> {
    graph: &'a Graph,
    root: &'a str,
    definitions: Vec<String>,
    /// For each node, the number of its newest expression.
    latest: Vec<Option<usize>>,
}

impl Sets<'_> {
    fn list<'n>(&self, alias: &str, names: impl IntoIterator<Item = &'n str>) -> String {
        names
            .into_iter()
            .map(|name| format!("{alias}.{}", self.graph.dialect.quote(name)))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Whether the row `c` refers, through any of `edges`, to a row found so far.
    fn refers(&self, edges: &[&Edge]) -> String {
        let condition = |edge: &&Edge| {
            let set = if edge.parent == 0 { 0 } else { (*self.latest.get(edge.parent)?)? };
            let children = self.list("c", edge.columns.iter().map(|(child, _)| child.as_str()));
            let parents = self.list("p", edge.columns.iter().map(|(_, parent)| parent.as_str()));
            Some(format!("({children}) IN (SELECT {parents} FROM sandal_{set} p)"))
        };
        let conditions: Vec<_> = edges.iter().filter_map(condition).collect();
        if conditions.is_empty() { "1 = 0".into() } else { conditions.join(" OR ") }
    }

    fn joined<'n>(&self, pairs: impl Iterator<Item = (&'n str, &'n str)>) -> String {
        let equal = |(child, parent)| format!("{} = {}", self.list("c", [child]), self.list("p", [parent]));
        pairs.map(equal).collect::<Vec<_>>().join(" AND ")
    }

    fn define(&mut self, node: usize) {
        let (columns, number) = (self.graph.columns(node), self.definitions.len() + 1);
        let Some(table) = self.graph.nodes.get(node).filter(|_| !columns.is_empty()) else { return };
        let select = format!("SELECT {} FROM {} c", self.list("c", columns), table.relation.sql_alone);
        let incoming = self.graph.edges.iter().filter(|edge| edge.child == node);
        let (own, others): (Vec<_>, Vec<_>) = incoming.partition(|edge| edge.parent == node);
        let mut definition = format!("{select} WHERE {}", self.refers(&others));
        if !own.is_empty() {
            let step = |edge: &&Edge| self.joined(edge.columns.iter().map(|(c, p)| (c.as_str(), p.as_str())));
            let steps = own.iter().map(step).collect::<Vec<_>>().join(" OR ");
            definition += &format!(" UNION {select} JOIN sandal_{number} p ON {steps}");
        }
        self.definitions.push(format!(", sandal_{number} AS ({definition})"));
        self.latest.get_mut(node).into_iter().for_each(|latest| *latest = Some(number));
    }

    fn count(&self, table: &Relation, edges: &[&Edge], without_root: bool) -> String {
        let (root, others, refers) = (self.root, self.definitions.concat(), self.refers(edges));
        let mut query = format!(
            "WITH RECURSIVE sandal_0 AS (SELECT * FROM ({root}\n) AS sandal_rows){others} \
             SELECT count(*) FROM {} c WHERE ({refers})",
            table.sql_alone
        );
        if without_root {
            let same = self.joined(self.graph.identity().into_iter().map(|name| (name, name)));
            query += &format!(" AND NOT EXISTS (SELECT 1 FROM sandal_0 p WHERE {same})");
        }
        query
    }
}
