//! Which files are worth merging. Only files of about one size are, so a row is rewritten a few
//! times in all, however often its partition is added to.

/// A file of this size is left as it is.
pub(super) const FULL_BYTES: u64 = crate::lake::encoder::FULL_FILE_BYTES as u64;
/// A merge takes no further file past this size. Its result is built in memory.
pub(super) const MERGE_BYTES: u64 = 2 * FULL_BYTES;
/// This many files whose row counts have as many digits are merged.
pub(super) const FAN_IN: usize = 10;

/// What merging needs to know of a file.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) rows: u64,
    pub(super) bytes: u64,
}

/// How many of one partition's files to merge. `files` are those that are not full, fewest rows
/// first. A partition that `is_cold` has had no new file for a while.
pub(super) fn pick(files: &[Size], is_cold: bool) -> usize {
    let tier = |file: &Size| file.rows.max(10).ilog10();
    let (mut count, mut seen) = (0, 0);
    for alike in files.chunk_by(|a, b| tier(a) == tier(b)) {
        seen += alike.len();
        let bytes: u64 = alike.iter().map(|file| file.bytes).sum();
        if alike.len() >= FAN_IN || bytes >= MERGE_BYTES {
            count = seen;
        }
    }
    if is_cold {
        count = count.max(comparable(files.iter().map(|file| file.rows)));
    }
    fitting(files[..count].iter().copied())
}

/// How many of these files one merge takes.
pub(super) fn fitting(files: impl Iterator<Item = Size>) -> usize {
    let sums = files.scan(0, |sum, file| {
        Some(std::mem::replace(sum, *sum + file.bytes))
    });
    sums.take_while(|before| *before < MERGE_BYTES).count()
}

/// How many of these sizes, smallest first, can be merged so that the largest grows by half. Each
/// of the others is over twice the sum of those before it, so there are few.
pub(super) fn comparable(sizes: impl Iterator<Item = u64>) -> usize {
    let (mut sum, mut count) = (0, 0);
    for (at, size) in sizes.enumerate() {
        if at > 0 && size <= 2 * sum {
            count = at + 1;
        }
        sum += size;
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most files that there ever were, and how often the average row was rewritten.
    fn simulate(commits: u64, rows: u64, is_cold: bool) -> (usize, f64) {
        let (mut files, mut most, mut rewritten) = (Vec::new(), 0, 0);
        let file = |rows| Size {
            rows,
            bytes: 5000 + rows * 50,
        };
        for _ in 0..commits {
            files.push(file(rows));
            files.sort_by_key(|file| file.rows);
            most = most.max(files.len());
            let merged: u64 = (files.drain(..pick(&files, is_cold)).map(|file| file.rows)).sum();
            rewritten += merged;
            files.extend(Some(file(merged)).filter(|one| one.rows > 0 && one.bytes < FULL_BYTES));
        }
        (most, rewritten as f64 / (commits * rows) as f64)
    }

    #[test]
    fn a_day_of_commits_leaves_few_files_and_rewrites_a_row_few_times() {
        for rows in [1, 7, 100, 5000, 300_000] {
            let (most, rewrites) = simulate(17_280, rows, false);
            assert!(most <= 40 && rewrites < 9.0, "{rows}: {most}, {rewrites}");
        }
    }

    #[test]
    fn late_records_do_not_rewrite_a_cold_partition_each_time() {
        let (most, rewrites) = simulate(10_000, 1, true);
        assert!(most <= 12 && rewrites < 20.0, "{most}, {rewrites}");
    }
}
