//! Means and percentiles. Each is NaN for no values.

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The root of the mean square.
pub fn rms(values: impl IntoIterator<Item = f64>) -> f64 {
    mean(values.into_iter().map(|value| value * value)).sqrt()
}

/// Interpolates between the two nearest ranks.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let rank = last as f64 * percent / 100.0;
    let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    low + (above.iter().copied().min_by(f64::total_cmp).unwrap_or(low) - low) * rank.fract()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50.0)
}

/// The correlation of pairs: one where the second is the first with any gain and offset, zero where either is flat.
#[inline(always)]
pub fn correlation(pairs: impl IntoIterator<Item = (f32, f32)>) -> f64 {
    let mut sums = [0.0; 6];
    for (a, b) in pairs {
        let (a, b) = (f64::from(a), f64::from(b));
        sums.iter_mut().zip([1.0, a, b, a * a, b * b, a * b]).for_each(|(sum, term)| *sum += term);
    }
    let [count, a, b, aa, bb, ab] = sums;
    let spread = (count * aa - a * a) * (count * bb - b * b);
    if spread > 1e-3 * count.powi(4) { (count * ab - a * b) / spread.sqrt() } else { 0.0 }
}
