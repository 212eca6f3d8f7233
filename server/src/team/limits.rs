//! How much one caller may ask at once, and in a minute.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::config::Limits;
use crate::identity::Caller;

const MINUTE: Duration = Duration::from_secs(60);

pub struct Limiter {
    limits: Limits,
    callers: Mutex<Callers>,
}

struct Callers {
    /// By name and tenant.
    usage: HashMap<(String, Option<String>), Usage>,
    swept: Instant,
}

struct Usage {
    minute_began: Instant,
    calls: u32,
    /// Each call in flight holds a clone.
    in_flight: Arc<()>,
}

/// Counts as a call in flight until it is dropped.
pub struct Permit {
    _in_flight: Arc<()>,
}

pub struct Overload {
    /// The setting that was reached.
    pub limit: &'static str,
    pub retry_after: Duration,
}

impl Limiter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, callers: Mutex::new(Callers { usage: HashMap::new(), swept: Instant::now() }) }
    }

    pub fn admit(&self, caller: &Caller, now: Instant) -> Result<Permit, Overload> {
        let mut callers = self.callers.lock().unwrap_or_else(PoisonError::into_inner);
        if now.duration_since(callers.swept) > MINUTE {
            callers.usage.retain(|_, usage| usage.running() > 0 || now.duration_since(usage.minute_began) < MINUTE);
            callers.swept = now;
        }
        let fresh = || Usage { minute_began: now, calls: 0, in_flight: Arc::default() };
        let usage = callers.usage.entry((caller.name.clone(), caller.tenant.clone())).or_insert_with(fresh);
        if now.duration_since(usage.minute_began) >= MINUTE {
            (usage.minute_began, usage.calls) = (now, 0);
        }
        if usage.running() >= self.limits.calls_in_flight as usize {
            return Err(Overload { limit: "calls_in_flight", retry_after: Duration::from_secs(1) });
        }
        if usage.calls >= self.limits.calls_per_minute {
            let retry_after = MINUTE.saturating_sub(now.duration_since(usage.minute_began));
            return Err(Overload { limit: "calls_per_minute", retry_after });
        }
        usage.calls += 1;
        Ok(Permit { _in_flight: Arc::clone(&usage.in_flight) })
    }
}

impl Usage {
    fn running(&self) -> usize {
        Arc::strong_count(&self.in_flight) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_minute_lifts_the_limit_and_forgets_idle_callers() {
        let limiter = Limiter::new(Limits { calls_per_minute: 1, ..Limits::default() });
        let [ana, bo] = ["ana", "bo"].map(|name| Caller { name: name.into(), ..Caller::default() });
        let start = Instant::now();
        assert!(limiter.admit(&ana, start).is_ok() && limiter.admit(&bo, start).is_ok());
        let overload = limiter.admit(&ana, start + Duration::from_secs(45)).err().unwrap();
        assert_eq!((overload.limit, overload.retry_after.as_secs()), ("calls_per_minute", 15));
        assert!(limiter.admit(&ana, start + Duration::from_secs(61)).is_ok());
        assert_eq!(limiter.callers.lock().unwrap().usage.len(), 1);
    }
}
