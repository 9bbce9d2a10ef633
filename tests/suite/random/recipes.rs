//! Applies the expressions of `recipes.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

use jumar::{DType, TensorType};

use super::generator::{Generator, Tensor};

static RECIPES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    include_str!("recipes.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect()
});

/// What the placeholders of one use of a recipe stand for.
struct Bindings {
    x: Tensor,
    axis: usize,
    texts: HashMap<char, String>,
}

impl Generator {
    pub(super) fn recipe(&mut self, x: Tensor) -> Option<()> {
        let recipe = self.pick(&RECIPES);
        self.follow(recipe, x)
    }

    fn follow(&mut self, recipe: &str, x: Tensor) -> Option<()> {
        let (forward, backward) = recipe.split_once(" => ").unwrap_or((recipe, ""));
        let mut bindings = Bindings { axis: self.axis(&x)?, x, texts: HashMap::new() };
        let mut results: Vec<Tensor> = Vec::new();
        let is_whole = forward.split("; ").all(|statement| {
            let made = self.spell(statement, &mut bindings).and_then(|(count, call)| self.emit(count, &call));
            for result in made.iter().flatten() {
                results.push(result.clone());
                bindings.texts.extend(char::from_digit(results.len() as u32, 10).map(|key| (key, result.to_string())));
            }
            made.is_some()
        });
        // Now and then an inner value gets another reader, which a fusion must respect.
        let shares_inner_values =
            is_whole && !recipe.contains("inf") && !recipe.contains("pow") && self.random.u8(..4) == 0;
        let y = results.pop_if(|_| is_whole);
        self.pool.retain(|tensor| shares_inner_values || results.iter().all(|inner| inner.name != tensor.name));
        let y = y?;
        if !backward.is_empty() {
            bindings.texts.insert('y', y.to_string());
            let (count, call) = self.spell(backward, &mut bindings)?;
            self.record(&y, count, call);
        }
        Some(())
    }

    /// The number of results of a statement, and its call in `.jir` text.
    fn spell(&mut self, statement: &str, bindings: &mut Bindings) -> Option<(usize, String)> {
        let (count, call) =
            statement.split_once(':').map_or((1, statement), |(count, call)| (count.parse().unwrap(), call));
        let mut pieces = call.split('$');
        let mut text = format!("{}{}", if call.starts_with("prim.") { "" } else { "aten." }, pieces.next()?);
        for piece in pieces {
            let key = piece.chars().next()?;
            if !bindings.texts.contains_key(&key) {
                let meaning = self.meaning(key, &bindings.x, bindings.axis)?;
                bindings.texts.insert(key, meaning);
            }
            text += &bindings.texts[&key];
            text += &piece[1..];
        }
        Some((count, text))
    }

    fn meaning(&mut self, placeholder: char, x: &Tensor, axis: usize) -> Option<String> {
        let (shape, width) = (&x.ty.shape, *x.ty.shape.last()?);
        let mut input = |dtype, shape: &[i64], range| self.input("input", TensorType::new(dtype, shape), Some(range));
        let (positions, gains) = ((0.0, shape[axis] as f64), (0.5, 1.0));
        Some(match placeholder {
            'x' => x.to_string(),
            'm' => input(DType::Bool, shape, (0.0, 2.0)).to_string(),
            'v' => input(x.ty.dtype, &[width], gains).to_string(),
            'c' => input(x.ty.dtype, shape.get(1..2)?, gains).to_string(),
            'f' => input(DType::F32, shape.get(1..2)?, gains).to_string(),
            'i' => input(DType::I64, &[3], positions).to_string(),
            'j' => input(DType::I64, shape, positions).to_string(),
            'z' => self.tensor_like(&x.ty).to_string(),
            's' => format!("{shape:?}"),
            't' => x.ty.dtype.short_name().to_owned(),
            'a' => axis.to_string(),
            'l' => (shape.len() - 1).to_string(),
            'n' => shape[axis].to_string(),
            'w' => width.to_string(),
            'h' => (width / 2).to_string(),
            'B' => shape[0].to_string(),
            'C' => shape.get(1)?.to_string(),
            'R' => shape.get(2..)?.iter().product::<i64>().to_string(),
            _ => panic!("a recipe has the unknown placeholder ${placeholder}"),
        })
    }
}

#[test]
fn every_recipe_applies_to_some_tensor_both_ways() {
    let applies = |recipe: &str, seed| {
        let mut g = Generator::new(seed, DType::F16);
        let x = g.fresh_tensor();
        g.follow(recipe, x).is_some() && (!recipe.contains("=>") || g.backward_step() == Some(true))
    };
    let unused: Vec<_> = RECIPES.iter().filter(|recipe| !(0..50).any(|seed| applies(recipe, seed))).collect();
    assert!(unused.is_empty(), "{unused:#?}");
}
