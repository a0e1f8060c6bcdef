//! Matches the names in a file to those of columns: `Order ID` is `order_id`.

use std::collections::HashMap;

/// Places by the exact name, by the name in lower case, and by its letters and digits alone.
#[derive(Clone, Debug, Default)]
pub struct Names {
    places: [HashMap<String, Option<usize>>; 3],
    count: usize,
    /// Whether letter case is all that may differ.
    is_strict: bool,
}

fn forms(name: &str) -> [String; 3] {
    let lower = name.trim().to_lowercase();
    let is_kept = |character: &char| !character.is_whitespace() && !"_-.".contains(*character);
    [name.to_owned(), lower.clone(), lower.chars().filter(is_kept).collect()]
}

impl Names {
    /// Names that are also found without their spaces and punctuation.
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut all = Self::default();
        names.into_iter().for_each(|name| all.push(name.as_ref()));
        all
    }

    /// No names yet. Those that are added may differ in letter case and outer spaces alone.
    pub fn strict() -> Self {
        Self { is_strict: true, ..Self::default() }
    }

    /// Adds a name at the next position.
    pub fn push(&mut self, name: &str) {
        for (places, form) in self.places.iter_mut().zip(forms(name)).take(if self.is_strict { 2 } else { 3 })
        {
            // A form that two names share picks neither.
            places.entry(form).and_modify(|place| *place = None).or_insert(Some(self.count));
        }
        self.count += 1;
    }

    /// The position of the name that is spelled just so.
    pub fn exact(&self, name: &str) -> Option<usize> {
        *self.places[0].get(name)?
    }

    /// The position of the one name that is closest to this spelling.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact(name)
            .or_else(|| self.places.iter().zip(forms(name)).find_map(|(places, form)| *places.get(&form)?))
    }

    /// The place of each of `names`, which are those of one record. No place is given twice.
    pub fn assign(&self, names: &[impl AsRef<str>]) -> Vec<Option<usize>> {
        let mut places: Vec<Option<usize>> = names.iter().map(|name| self.exact(name.as_ref())).collect();
        let mut is_taken = vec![false; self.count];
        let mut take = |place: &usize| !std::mem::replace(&mut is_taken[*place], true);
        places.iter_mut().for_each(|place| *place = place.filter(&mut take));
        for (place, name) in places.iter_mut().zip(names).filter(|(place, _)| place.is_none()) {
            *place = self.find(name.as_ref()).filter(&mut take);
        }
        places
    }

    /// [`assign`](Self::assign), after adding the names that are new.
    pub fn admit(&mut self, names: &[impl AsRef<str>]) -> Vec<usize> {
        let mut places = Vec::new();
        for (place, name) in self.assign(names).into_iter().zip(names) {
            places.push(place.unwrap_or(self.count));
            if place.is_none() {
                self.push(name.as_ref());
            }
        }
        places
    }
}
