use fastrand::Rng;

use super::*;
use crate::store::MemoryStore;
use crate::{Cancellation, Datum, Field, Positions, Type};

fn encoded(values: &[Datum]) -> Vec<u8> {
    let mut key = Vec::new();
    values
        .iter()
        .enumerate()
        .for_each(|(place, value)| encode_datum(value, place + 1 == values.len(), &mut key));
    key
}

#[test]
fn keys_compare_as_their_values_and_decode_to_them() {
    let fields =
        [Type::Binary, Type::BigInt, Type::Double, Type::Binary].map(|data_type| Field::new("k", data_type));
    let rng = &mut Rng::with_seed(1);
    let bytes = |rng: &mut Rng| {
        Datum::bytes((0..rng.u8(..3)).map(|_| [0, 1, 255][rng.usize(..3)]).collect::<Vec<u8>>())
    };
    let floats = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, f64::INFINITY, f64::NAN, -f64::NAN];
    let tuples: Vec<Vec<Datum>> = (0..20_000)
        .map(|_| {
            let number = Datum::Int(rng.i128(..) >> [0, 63, 119, 120, 126, 127][rng.usize(..6)]);
            vec![bytes(rng), number, Datum::Float(floats[rng.usize(..8)]), bytes(rng)]
        })
        .collect();
    let mut keys = Keys::default();
    for tuple in &tuples {
        keys.push(&encoded(tuple));
        assert_eq!(&decode_key(&fields, &encoded(tuple)), tuple);
    }
    let mut expected: Vec<u32> = (0..tuples.len() as u32).collect();
    expected.sort_by_key(|&place| &tuples[place as usize]);
    assert_eq!(keys.order(), expected);
}

type Model = Vec<(Vec<u8>, FileId, u32, Option<u64>)>;

fn find_all(run: &OpenRun, keys: &[Vec<u8>]) -> Model {
    let (mut found, keys) = (Vec::new(), keys.iter().map(Vec::as_slice).collect::<Vec<_>>());
    run.find(&keys, |place, at| {
        found.push((keys[place].to_vec(), run.files()[at.file as usize], at.position, at.row_id))
    })
    .unwrap();
    found.sort();
    found
}

#[test]
fn runs_and_their_merge_find_what_a_sorted_list_does() {
    for seed in 0..12 {
        let (rng, store) = (&mut Rng::with_seed(seed), Arc::new(MemoryStore::new(seed)) as Arc<dyn Store>);
        let (files, distinct) =
            ([(); 3].map(|()| FileId(store.environment().new_id())), [3, 500, 100_000][seed as usize % 3]);
        let padding = vec![7; [0, 0, 0, 3000][seed as usize % 4]];
        let key =
            |rng: &mut Rng| encoded(&[Datum::Int(rng.i128(-distinct..distinct)), Datum::bytes(&padding)]);
        let mut probes: Vec<_> = (0..2000).map(|_| key(rng)).chain([Vec::new()]).collect();
        probes.sort();
        probes.dedup();
        let expected = |model: &Model| {
            model.iter().filter(|entry| probes.binary_search(&entry.0).is_ok()).cloned().collect::<Model>()
        };
        let (mut runs, mut all) = (Vec::new(), Model::new());
        for entries in [1, 128, 129, if padding.is_empty() { 20_000 } else { 300 }] {
            let mut model: Model = (0..entries)
                .map(|position| {
                    (key(rng), files[rng.usize(..3)], position, rng.bool().then(|| rng.u64(..1 << 62)))
                })
                .collect();
            model.sort();
            let mut writer = RunWriter::new(&store, "keys", RunId(store.environment().new_id()), 1000);
            for (key, file, position, row_id) in &model {
                let file = writer.file_number(*file);
                writer.push(key, Target { file, position: *position, row_id: *row_id }).unwrap();
            }
            runs.push(OpenRun::open(&*store, &writer.finish().unwrap().unwrap()).unwrap());
            assert!(find_all(&runs[runs.len() - 1], &probes) == expected(&model), "seed {seed}");
            all.extend(model);
        }
        let deleted: Positions = (0..20_000).step_by(3).collect();
        let mut writer = RunWriter::new(&store, "keys", RunId(store.environment().new_id()), 0);
        writer
            .merge(&runs, |file| (file != files[0]).then(|| deleted.clone().into()), &Cancellation::default())
            .unwrap();
        let merged = writer.finish().unwrap().unwrap();
        all.retain(|(_, file, position, _)| *file != files[0] && position % 3 != 0);
        all.sort();
        assert_eq!(merged.entries, all.len() as u64);
        assert!(
            find_all(&OpenRun::open(&*store, &merged).unwrap(), &probes) == expected(&all),
            "seed {seed}"
        );
    }
}

#[test]
fn a_run_that_is_often_searched_in_vain_gets_a_filter_and_finds_the_same() {
    let (rng, store) = (&mut Rng::with_seed(1), Arc::new(MemoryStore::new(1)) as Arc<dyn Store>);
    let mut sorted_keys = |count: usize| {
        let mut keys = Vec::from_iter((0..count).map(|_| rng.u128(..).to_be_bytes().to_vec()));
        keys.sort();
        keys
    };
    let (present, absent) = (sorted_keys(20_000), sorted_keys(5000));
    let mut writer = RunWriter::new(&store, "keys", RunId(store.environment().new_id()), 0);
    let file = writer.file_number(FileId(store.environment().new_id()));
    for (key, position) in present.iter().zip(0..) {
        writer.push(key, Target { file, position, row_id: None }).unwrap();
    }
    let run = OpenRun::open(&*store, &writer.finish().unwrap().unwrap()).unwrap();
    let before = find_all(&run, &present);
    (0..4).for_each(|_| assert!(find_all(&run, &present) == before));
    assert!(before.len() == present.len() && run.filter.get().is_none());
    (0..3).for_each(|_| assert!(find_all(&run, &absent).is_empty()));
    let filter = run.filter.get().unwrap();
    assert!(absent.iter().filter(|key| filter.may_contain(key)).count() < absent.len() / 40);
    assert!(find_all(&run, &present) == before);
}
