//! Each kernel beside its scalar twin, on one batch of values.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use lakebed_benches::kernels::{ROWS, visit};
use lakebed_query::kernels::Isa;

fn main() {
    let criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(700));
    let mut criterion = criterion.configure_from_args();
    visit(1, |name, _, kernel| {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(ROWS as u64));
        for (name, isa) in [("scalar", Isa::SCALAR), ("simd", Isa::best())] {
            group.bench_function(name, |bencher| bencher.iter(|| kernel(black_box(isa), 0)));
        }
        group.finish();
    });
    criterion.final_summary();
}
