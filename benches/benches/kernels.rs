//! Each kernel beside its scalar twin, on one batch of values.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use lakebed_query::kernels::{self, Isa, Operand};

const ROWS: usize = 8192;

fn compare<T>(criterion: &mut Criterion, name: &str, mut kernel: impl FnMut(Isa) -> T) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(ROWS as u64));
    for (name, isa) in [("scalar", Isa::SCALAR), ("simd", Isa::best())] {
        group.bench_function(name, |bencher| bencher.iter(|| kernel(black_box(isa))));
    }
    group.finish();
}

fn main() {
    let criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_millis(700));
    let criterion = &mut criterion.configure_from_args();
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b] = [(); 2].map(|()| (0..ROWS).map(|_| random.i64(0..1_000_000)).collect::<Vec<_>>());
    let narrow: Vec<i32> = a.iter().map(|&value| value as i32).collect();
    let codes: Vec<u32> = a.iter().map(|&value| value as u32).collect();
    let words: Vec<u64> = a.iter().map(|&value| value as u64).collect();
    let floats: Vec<f64> = a.iter().map(|&value| value as f64).collect();
    let packed: Vec<u8> = (0..4 * ROWS).map(|_| random.u8(..)).collect();
    let half = kernels::between_64(Isa::SCALAR, &a, 0, 500_000);
    let (left, right) = (Operand::Values(&a), Operand::Values(&b));
    let (mut unpacked, mut hashes) = (vec![0; ROWS], vec![0; ROWS]);

    compare(criterion, "unpack_12_bits", |isa| kernels::unpack(isa, &packed, 12, &mut unpacked));
    compare(criterion, "between_32", |isa| kernels::between_32(isa, &narrow, 1000, 500_000));
    compare(criterion, "between_64", |isa| kernels::between_64(isa, &a, 1000, 500_000));
    compare(criterion, "bounds_32", |isa| kernels::bounds_32(isa, &narrow));
    compare(criterion, "bounds_64", |isa| kernels::bounds_64(isa, &a));
    compare(criterion, "select_32", |isa| kernels::select_32(isa, &codes, &half));
    compare(criterion, "select_64", |isa| kernels::select_64(isa, &words, &half));
    compare(criterion, "add", |isa| kernels::add(isa, left, right, ROWS));
    compare(criterion, "subtract", |isa| kernels::subtract(isa, left, right, ROWS));
    compare(criterion, "multiply", |isa| kernels::multiply(isa, left, right, ROWS));
    compare(criterion, "hash_words", |isa| kernels::hash_words(isa, &mut hashes, &words));
    compare(criterion, "sum_integers", |isa| kernels::sum_integers(isa, &a));
    compare(criterion, "sum_floats", |isa| kernels::sum_floats(isa, &floats));
    criterion.final_summary();
}
