//! Where lake differs from Kafka on purpose. `docs/compatibility.md` gives each one's reason.

use kafka_protocol::messages::ApiKey;

use super::reply::Difference;

/// An API, and texts that a difference's step and field path contain.
const DEPARTURES: &[(ApiKey, &str, &str)] = &[];

/// Whether this difference is a known departure.
pub fn is_listed(api: ApiKey, difference: &Difference) -> bool {
    DEPARTURES
        .iter()
        .any(|departure| departure.0 == api && covers(departure, difference))
}

/// A complaint for each departure of this API that no longer occurs.
pub fn unseen<'a>(
    api: ApiKey,
    differences: impl Iterator<Item = &'a Difference> + Clone,
) -> impl Iterator<Item = String> {
    DEPARTURES
        .iter()
        .filter(move |departure| {
            departure.0 == api
                && !differences
                    .clone()
                    .any(|difference| covers(departure, difference))
        })
        .map(|departure| format!("listed, but no longer a difference: {departure:?}"))
}

fn covers((_, step, path): &(ApiKey, &str, &str), difference: &Difference) -> bool {
    difference.step.contains(step) && difference.path.contains(path)
}
