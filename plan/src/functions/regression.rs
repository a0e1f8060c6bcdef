//! The results of covariances and linear regressions, as PostgreSQL defines them.

use lakebed_query::Regression;

/// The aggregate with the main name `name`, if it is one of these.
pub(super) fn named(name: &str) -> Option<Regression> {
    Some(Regression(match name {
        "covar_pop" => |pairs| (pairs.count > 0.0).then(|| pairs.xy / pairs.count),
        "covar_samp" => |pairs| (pairs.count > 1.0).then(|| pairs.xy / (pairs.count - 1.0)),
        "regr_count" => |pairs| Some(pairs.count),
        "regr_avgx" => |pairs| (pairs.count > 0.0).then_some(pairs.x),
        "regr_avgy" => |pairs| (pairs.count > 0.0).then_some(pairs.y),
        "regr_sxx" => |pairs| (pairs.count > 0.0).then_some(pairs.xx),
        "regr_syy" => |pairs| (pairs.count > 0.0).then_some(pairs.yy),
        "regr_sxy" => |pairs| (pairs.count > 0.0).then_some(pairs.xy),
        "regr_slope" => |pairs| (pairs.xx != 0.0).then(|| pairs.xy / pairs.xx),
        "regr_intercept" => |pairs| (pairs.xx != 0.0).then(|| pairs.y - pairs.x * pairs.xy / pairs.xx),
        "regr_r2" => |pairs| {
            let share = if pairs.yy == 0.0 { 1.0 } else { pairs.xy / pairs.xx * (pairs.xy / pairs.yy) };
            (pairs.xx != 0.0).then_some(share)
        },
        _ => return None,
    }))
}
