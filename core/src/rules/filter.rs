//! The always-true test: can a filter select every row of its target?
//!
//! A part that ignores the target is taken to go whichever way selects more rows. For the rest, the test searches for
//! a row that the filter leaves out, trying each value that the filter can tell apart.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

/// A set of the tables in a statement's FROM, one bit each.
pub(crate) type Sources = u64;

/// A filter, with what is constant already folded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    /// True, false or null.
    Constant(Option<bool>),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// False where the inner condition is null.
    IsTrue(Box<Self>),
    Compare(Subject, Comparison, Constant),
    IsNull(Subject),
}

/// An expression that a filter tests. Equal keys mean equal values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub key: u64,
    pub reads: Sources,
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(crate) enum Constant {
    /// Never NaN.
    Number(f64),
    Text(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }

    /// The comparison with its sides swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Equal | Self::NotEqual => self,
        }
    }
}

/// One side of a comparison.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    Null,
    Constant(Constant),
    Subject(Subject),
}

impl Condition {
    pub const TRUE: Self = Self::Constant(Some(true));
    pub const FALSE: Self = Self::Constant(Some(false));
    /// Ignores the target, and may be true or false.
    pub const UNKNOWN: Self = Self::IsNull(Subject { key: 0, reads: 0 });

    /// A subject that stands as a condition of its own.
    pub fn holds(subject: Subject) -> Self {
        Self::Compare(subject, Comparison::NotEqual, Constant::Number(0.0))
    }

    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn without_null(self) -> Self {
        Self::IsTrue(Box::new(self))
    }

    pub fn compare(left: Operand, comparison: Comparison, right: Operand) -> Self {
        match (left, right) {
            (Operand::Null, _) | (_, Operand::Null) => Self::Constant(None),
            (Operand::Constant(left), Operand::Constant(right)) => plain_order(&left, &right, comparison)
                .map_or(Self::UNKNOWN, |order| Self::Constant(Some(comparison.holds(order)))),
            (Operand::Subject(subject), Operand::Constant(value)) => Self::Compare(subject, comparison, value),
            (Operand::Constant(value), Operand::Subject(subject)) => {
                Self::Compare(subject, comparison.flipped(), value)
            }
            (Operand::Subject(left), Operand::Subject(right))
                if left.key == right.key && left.reads & right.reads != 0 =>
            {
                Self::Constant(Some(comparison.holds(Ordering::Equal)))
            }
            // Two subjects compare as their difference does with zero.
            (Operand::Subject(left), Operand::Subject(right)) => {
                let in_order = (left.key, left.reads) <= (right.key, right.reads);
                let (low, high, comparison) =
                    if in_order { (left, right, comparison) } else { (right, left, comparison.flipped()) };
                let key = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (&low, &high));
                Self::Compare(Subject { key, reads: low.reads | high.reads }, comparison, Constant::Number(0.0))
            }
        }
    }

    /// Whether its constants alone make it true.
    pub fn is_plainly_true(&self) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(Self::is_plainly_true),
            Self::Any(parts) => parts.iter().any(Self::is_plainly_true),
            _ => *self == Self::TRUE,
        }
    }

    /// Whether it is always true, or can be true for every row because it ignores the target.
    pub fn can_select_all(&self, target: Sources) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.can_select_all(target)),
            _ => {
                let mut search = Search { target, subjects: Vec::new(), positions: FxHashMap::default(), steps: 0 };
                search.collect(self);
                !search.finds_row_left_out(self)
            }
        }
    }
}

/// Whether a regular expression is one of the usual ways to match everything.
pub(crate) fn matches_any_text(pattern: &str) -> bool {
    ["", ".*", "^", "$", "^.*", ".*$", "^.*$", "(?:)", ".?"].contains(&pattern)
}

/// The order of two constants, where every engine and collation agrees on it.
fn plain_order(left: &Constant, right: &Constant, comparison: Comparison) -> Option<Ordering> {
    let is_exact = |number: &f64| number.abs() < 1e15 && (number * 1024.0).fract() == 0.0;
    let is_plain = |text: &str| {
        !text.ends_with(' ') && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b' ' | b'_'))
    };
    let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
    match (left, right) {
        (Constant::Number(left), Constant::Number(right)) if left != right || is_exact(left) => left.partial_cmp(right),
        (Constant::Text(left), Constant::Text(right)) if left == right => Some(Ordering::Equal),
        (Constant::Text(left), Constant::Text(right)) if is_equality && is_plain(left) && is_plain(right) => {
            (!left.eq_ignore_ascii_case(right)).then_some(Ordering::Less)
        }
        _ => None,
    }
}

/// The values of one subject that a filter can tell apart.
#[derive(Default)]
struct Domain<'a> {
    /// Sorted. Choice `2i + 1` is the constant `i`, the even choices lie between them, and the one after is null.
    constants: Vec<&'a Constant>,
    /// Null is tried only if the filter asks about it, so that `a > 1 OR a <= 1` counts as always true.
    nullable: bool,
    choice: Option<usize>,
}

impl Domain<'_> {
    fn null(&self) -> usize {
        2 * self.constants.len() + 1
    }
}

/// What a condition can still come to.
#[derive(Clone, Copy)]
struct Outcomes {
    /// It has the wanted value whatever the open subjects are.
    surely: bool,
    possibly: bool,
}

struct Search<'a> {
    target: Sources,
    subjects: Vec<Domain<'a>>,
    positions: FxHashMap<&'a Subject, usize>,
    steps: usize,
}

impl<'a> Search<'a> {
    /// A filter too tangled to search in this many steps counts as unbounded.
    const MOST_STEPS: usize = 2_000_000;

    fn collect(&mut self, condition: &'a Condition) {
        let (subject, constant) = match condition {
            Condition::Constant(_) => return,
            Condition::Not(inner) | Condition::IsTrue(inner) => return self.collect(inner),
            Condition::All(parts) | Condition::Any(parts) => return parts.iter().for_each(|part| self.collect(part)),
            Condition::Compare(subject, _, constant) => (subject, Some(constant)),
            Condition::IsNull(subject) => (subject, None),
        };
        if subject.reads & self.target != 0 {
            let position = *self.positions.entry(subject).or_insert(self.subjects.len());
            self.subjects.resize_with(self.positions.len(), Domain::default);
            if let Some(domain) = self.subjects.get_mut(position) {
                domain.nullable |= constant.is_none();
                domain.constants.extend(constant);
            }
        }
    }

    fn finds_row_left_out(&mut self, filter: &Condition) -> bool {
        for domain in &mut self.subjects {
            domain.constants.sort_by(|a, b| order(a, b));
            domain.constants.dedup();
        }
        // Most filters leave out a row whose values are all below, at or above those that they mention.
        for guess in [|_| 0, |null: usize| 1 % null, |null| null - 1] {
            self.subjects.iter_mut().for_each(|domain| domain.choice = Some(guess(domain.null())));
            if !self.outcomes(filter, true, false).possibly {
                return true;
            }
        }
        self.subjects.iter_mut().for_each(|domain| domain.choice = None);
        let mut chosen = 0;
        while self.steps < Self::MOST_STEPS {
            let outcomes = self.outcomes(filter, true, false);
            if !outcomes.possibly {
                return true;
            }
            if let Some(next) = self.subjects.get_mut(chosen).filter(|_| !outcomes.surely) {
                (next.choice, chosen) = (Some(0), chosen + 1);
                continue;
            }
            loop {
                let Some(last) = chosen.checked_sub(1).and_then(|last| self.subjects.get_mut(last)) else {
                    return false;
                };
                let choices = last.null() + usize::from(last.nullable);
                last.choice = last.choice.map(|choice| choice + 1).filter(|choice| *choice < choices);
                match last.choice {
                    Some(_) => break,
                    None => chosen -= 1,
                }
            }
        }
        false
    }

    /// Whether a condition comes to `wanted`, or to null if `or_null` is set.
    fn outcomes(&mut self, condition: &Condition, wanted: bool, or_null: bool) -> Outcomes {
        self.steps += 1;
        let known = |holds| Outcomes { surely: holds, possibly: holds };
        let (subject, test) = match condition {
            Condition::Constant(value) => return known(value.map_or(or_null, |value| value == wanted)),
            Condition::Not(inner) => return self.outcomes(inner, !wanted, or_null),
            Condition::IsTrue(inner) => return self.outcomes(inner, wanted, !wanted),
            Condition::All(parts) | Condition::Any(parts) => {
                let needs_all = matches!(condition, Condition::All(_)) == wanted;
                return parts.iter().fold(known(needs_all), |sum, part| {
                    let Outcomes { surely, possibly } = self.outcomes(part, wanted, or_null);
                    match needs_all {
                        true => Outcomes { surely: sum.surely && surely, possibly: sum.possibly && possibly },
                        false => Outcomes { surely: sum.surely || surely, possibly: sum.possibly || possibly },
                    }
                });
            }
            Condition::Compare(subject, comparison, constant) => (subject, Some((comparison, constant))),
            Condition::IsNull(subject) => (subject, None),
        };
        let Some(domain) = self.positions.get(subject).and_then(|at| self.subjects.get(*at)) else {
            return known(true);
        };
        let Some(choice) = domain.choice else { return Outcomes { surely: false, possibly: true } };
        known(match test {
            None => (choice == domain.null()) == wanted,
            Some(_) if choice == domain.null() => or_null,
            Some((comparison, constant)) => {
                let rank = domain.constants.partition_point(|other| order(other, constant).is_lt());
                comparison.holds(choice.cmp(&(2 * rank + 1))) == wanted
            }
        })
    }
}

fn order(a: &Constant, b: &Constant) -> Ordering {
    a.partial_cmp(b).unwrap_or(Ordering::Equal)
}
