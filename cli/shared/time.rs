//! Times on the command line, as milliseconds since the Unix epoch.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, TimeDelta, Utc};

/// Reads RFC 3339, a date in UTC, or an age such as `15m`.
pub(crate) fn parse(text: &str) -> Result<i64, String> {
    let without_offset = |format| NaiveDateTime::parse_from_str(text, format).is_ok();
    let time = if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        Some(time.to_utc())
    } else if let Ok(date) = NaiveDate::parse_from_str(text, "%Y-%m-%d") {
        Some(date.and_time(NaiveTime::MIN).and_utc())
    } else if ["%FT%T%.f", "%F %T%.f", "%F %R", "%FT%R"]
        .into_iter()
        .any(without_offset)
    {
        return Err("this time has no offset from UTC: write it as 2026-03-01T12:00:00Z or 2026-03-01T12:00:00+02:00".into());
    } else {
        let age = humantime::parse_duration(text)
            .ok()
            .filter(|_| text != "0") // It could as well mean 1970.
            .and_then(|age| TimeDelta::from_std(age).ok());
        age.and_then(|age| Utc::now().checked_sub_signed(age))
    };
    let time = time.ok_or("give a time such as 2026-03-01T12:00:00Z, a date such as 2026-03-01, or an age such as 15m")?;
    // Records have whole milliseconds, so rounding up keeps both "from" and "before" exact.
    Ok(time.timestamp_millis() + i64::from(time.timestamp_subsec_nanos() % 1_000_000 != 0))
}

/// Writes RFC 3339 in UTC, to the second.
pub(crate) fn show(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_dates_and_ages_are_read() {
        assert_eq!(parse("1970-01-01T02:00:01+02:00"), Ok(1000));
        assert_eq!(parse("1970-01-01 00:00:00.0011Z"), Ok(2));
        assert_eq!(parse("1970-01-02"), Ok(86_400_000));
        let age = Utc::now().timestamp_millis() - parse("15m").unwrap();
        assert_eq!((age + 30_000) / 60_000, 15);
    }

    #[test]
    fn time_that_could_mean_several_is_refused() {
        assert!(parse("2026-03-01T12:00:00").unwrap_err().contains("offset"));
        for text in ["01/02/2026", "1700000000", "0", "", "999999999999years"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
