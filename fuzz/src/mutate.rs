//! Mutations that libFuzzer lacks: starting again from a seed, and changes that keep JSON well-formed.

use fastrand::Rng;
use serde_json::{Value, json};

/// A changed `input`, or none if that is left to libFuzzer.
pub fn mutate(seeds: &[Vec<u8>], input: &[u8], seed: u32) -> Option<Vec<u8>> {
    let mut rng = Rng::with_seed(seed.into());
    if input.len() < 2 || rng.u8(..64) == 0 {
        return rng.choice(seeds).cloned();
    }
    // JSON comes first, or after a byte that picks a file.
    let start = input.iter().take(2).position(|byte| *byte == b'{').filter(|_| rng.u8(..4) > 0)?;
    let mut values = serde_json::Deserializer::from_slice(&input[start..]).into_iter::<Value>();
    let mut json = values.next()?.ok()?;
    let other = pick(&mut json, &mut rng).clone();
    change(pick(&mut json, &mut rng), other, &mut rng);
    Some([&input[..start], json.to_string().as_bytes(), &input[start + values.byte_offset()..]].concat())
}

fn pick<'a>(mut json: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    loop {
        let length = json.as_array().map(Vec::len).or(json.as_object().map(|members| members.len()));
        let Some(place) =
            length.filter(|length| *length > 0 && rng.u8(..10) > 0).map(|length| rng.usize(..length))
        else {
            return json;
        };
        json = match json {
            Value::Object(members) => members.values_mut().nth(place).expect("a member"),
            items => &mut items[place],
        };
    }
}

fn change(json: &mut Value, other: Value, rng: &mut Rng) {
    let bit = 1u64 << rng.u32(..64);
    match (json, rng.u8(..6)) {
        (Value::Number(number), 0 | 1) => *number = (number.as_i64().unwrap_or(0) ^ rng.i64(1..8)).into(),
        (Value::Number(number), 2) => {
            *number = [0, bit, bit - 1, u64::MAX, u32::MAX.into()][rng.usize(..5)].into()
        }
        (Value::Number(number), 3) => {
            *number = [i64::MIN, i64::MAX, -1, (bit as i64).wrapping_neg()][rng.usize(..4)].into()
        }
        (Value::Bool(flag), _) => *flag ^= true,
        (Value::Array(items), 0 | 1) if !items.is_empty() => drop(items.remove(rng.usize(..items.len()))),
        (Value::Array(items), 2) => items.extend(rng.choice(items.clone())),
        (Value::Array(items), 3) => items.reverse(),
        (Value::Object(members), 0..4) if !members.is_empty() => {
            let mut places = 0..;
            let gone = Some(rng.usize(..members.len()));
            members.retain(|_, _| places.next() != gone);
        }
        (json @ Value::String(_), 0 | 1) => {
            let words = [
                "",
                "i:-1",
                "s:é",
                "x:ff",
                "f:7ff8000000000000",
                "string",
                "int",
                "double",
                "uuid",
                "day",
                "../x",
            ];
            *json = json!(rng.choice(words));
        }
        (json, 4) => *json = Value::Null,
        (json, _) => *json = other,
    }
}
