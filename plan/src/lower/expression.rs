//! Lowers expressions.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Scalar as ArrowScalar};
use arrow::datatypes::DataType;
use lakebed_format::convert::convert;
use lakebed_format::memory::{BATCH_BYTES, MemoryBudget};
use lakebed_format::{Comparison, Datum, Error, Result, Type};
use lakebed_query::{Batch, Expr as Lowered, Scalar, ScalarFunction};

use super::Lowering;
use super::growth::growth_bytes;
use super::invariants::without_invariants;
use super::nested::{Body, Nested};
use crate::logical::{Column, DefinitionId, Expr, Function, Literal, Local, Operand, Routine};

/// An IN list of at most so many values is quicker as a chain of comparisons than as a set.
const MAX_COMPARED_VALUES: usize = 3;

/// What computing a constant may take while a statement is planned. A larger one waits until the statement runs.
const MAX_CONSTANT_BYTES: usize = 3 * BATCH_BYTES;

/// Where the columns and the locals that an expression reads are in a batch.
#[derive(Default)]
pub struct Layout(HashMap<Expr, usize>);

impl Layout {
    /// For batches of `columns`.
    pub fn of(columns: &[Column]) -> Self {
        Self(columns.iter().map(Expr::from).zip(0..).collect())
    }

    /// The position of `column`.
    pub fn position(&self, column: &Column) -> Result<usize> {
        self.find(&column.into())
    }

    fn find(&self, variable: &Expr) -> Result<usize> {
        self.0
            .get(variable)
            .copied()
            .ok_or_else(|| Error::internal(format!("the plan has no column {variable}")))
    }
}

/// `input`, which is of the type `from`, in the type `to`.
pub fn cast_if_needed(input: Lowered, from: &DataType, to: &DataType) -> Lowered {
    if from == to { input } else { Lowered::Cast(Box::new(input), to.clone()) }
}

/// The value of an expression that reads no column.
pub fn evaluate(expression: &Expr) -> Result<Literal> {
    let around = Surroundings { scalars: &HashMap::new(), memory: &MemoryBudget::new(MAX_CONSTANT_BYTES) };
    let lowered = lower(expression, &Layout::default(), &around)?;
    let value = lowered.evaluate(&Batch { columns: Vec::new(), rows: 1 })?.array()?;
    convert(&value, expression.data_type()).map(Literal)
}

impl Lowering<'_> {
    /// `expression` over batches of `layout`.
    pub fn expression(&self, expression: &Expr, layout: &Layout) -> Result<Lowered> {
        lower(
            expression,
            layout,
            &Surroundings { scalars: &self.scalars, memory: &self.context.resources.memory },
        )
    }

    /// Each of `expressions` over batches of `layout`.
    pub fn expressions<'e>(
        &self,
        expressions: impl IntoIterator<Item = &'e Expr>,
        layout: &Layout,
    ) -> Result<Vec<Lowered>> {
        expressions.into_iter().map(|expression| self.expression(expression, layout)).collect()
    }
}

/// What the expressions of one statement share.
struct Surroundings<'a> {
    scalars: &'a HashMap<DefinitionId, Arc<Scalar>>,
    memory: &'a MemoryBudget,
}

fn lower(expression: &Expr, layout: &Layout, around: &Surroundings<'_>) -> Result<Lowered> {
    let call = match expression {
        Expr::Column(_) | Expr::Local(_) => return layout.find(expression).map(Lowered::Column),
        Expr::Literal(value) => return Ok(Lowered::Literal(value.0.clone())),
        Expr::Call(call) => call,
    };
    let arguments = &call.arguments[..];
    let data_type = expression.data_type().clone();
    let one = |position: usize| lower(&arguments[position], layout, around);
    let all = || (0..arguments.len()).map(one).collect::<Result<Vec<_>>>();
    let nested = |body: Body, given: &[Expr], level: usize| {
        lower_nested(expression, body, given, level, layout, around)
    };
    Ok(match &call.function {
        Function::Arithmetic(operator) => {
            Lowered::Arithmetic(*operator, Box::new([one(0)?, one(1)?]), data_type)
        }
        Function::Compare(comparison) => Lowered::compare(*comparison, one(0)?, one(1)?),
        Function::IsNotDistinct => routine(&not_distinct(), arguments, data_type, layout, around)?,
        Function::And => Lowered::and(all()?),
        Function::Or => Lowered::Or(all()?),
        Function::Not => Lowered::Not(Box::new(one(0)?)),
        Function::IsNull => Lowered::IsNull(Box::new(one(0)?)),
        Function::Case => {
            let branches =
                (0..arguments.len() / 2).map(|branch| Ok([one(2 * branch)?, one(2 * branch + 1)?]));
            Lowered::Case(branches.collect::<Result<_>>()?, Box::new(one(arguments.len() - 1)?))
        }
        Function::Cast => Lowered::Cast(Box::new(one(0)?), data_type),
        Function::TryCast => Lowered::TryCast(Box::new(one(0)?), data_type),
        Function::InList => in_list(arguments, layout, around)?,
        Function::Like => {
            match arguments[1].as_text().filter(|text| text.contains('%') && !text.contains(['_', '\\'])) {
                Some(pattern) => Lowered::like(one(0)?, &pattern.split('%').collect::<Vec<_>>()),
                None => routine(&like(), arguments, data_type, layout, around)?,
            }
        }
        Function::Let(level) => nested(Body::Let, &arguments[..arguments.len() - 1], *level)?,
        Function::Try => nested(Body::Try, &[], usize::MAX)?,
        Function::Lambda(kind, level) => {
            nested(Body::Lambda(*kind), &arguments[..arguments.len() - 1], *level)?
        }
        Function::Lenient => nested(Body::Lenient, &[], usize::MAX)?,
        Function::Parameter(position) => {
            return Err(Error::invalid(format!("the parameter ${} has no value", position + 1)));
        }
        Function::Scalar(id) => Lowered::Scalar(
            around.scalars.get(id).cloned().ok_or_else(|| Error::unsupported("a subquery in this place"))?,
        ),
        Function::Routine(function)
            if function.name() == "array_element" && is_flat_element(arguments, &data_type) =>
        {
            Lowered::Element(Box::new([one(0)?, one(1)?]), data_type)
        }
        Function::Routine(function) => routine(function, arguments, data_type, layout, around)?,
    })
}

/// Whether `arguments` are an array of `data_type`, which is not nested, and a position in it.
fn is_flat_element(arguments: &[Expr], data_type: &DataType) -> bool {
    let [array, position] = arguments else { return false };
    matches!(array.data_type(), DataType::List(element) if element.data_type() == data_type)
        && *position.data_type() == DataType::Int64
        && !data_type.is_nested()
}

/// The last argument of `expression` gets a batch of its own: the locals of `level`, which follow from the
/// `given` arguments, and then whatever else it reads.
fn lower_nested(
    expression: &Expr,
    kind: Body,
    given: &[Expr],
    level: usize,
    layout: &Layout,
    around: &Surroundings<'_>,
) -> Result<Lowered> {
    let Some((_, [.., body])) = expression.as_call() else {
        return Err(Error::internal("a body is missing"));
    };
    let own_columns = if matches!(kind, Body::Lambda(_)) { 2 } else { given.len() };
    let mut inner = Layout::default();
    let mut captured = Vec::new();
    let (body, invariants) = match kind {
        Body::Lambda(_) => without_invariants(body, level),
        _ => (body.clone(), Vec::new()),
    };
    for (column, value) in invariants {
        inner.0.insert(column.into(), own_columns + captured.len());
        captured.push(lower(&value, layout, around)?);
    }
    body.visit(&mut |part| match part {
        Expr::Local(Local { level: own, position, .. }) if *own == level => {
            inner.0.insert(part.clone(), *position);
        }
        Expr::Local(_) | Expr::Column(_) if !inner.0.contains_key(part) => {
            if let Some(&position) = layout.0.get(part) {
                inner.0.insert(part.clone(), own_columns + captured.len());
                captured.push(Lowered::Column(position));
            }
        }
        _ => {}
    });
    let function = Nested {
        kind,
        body: lower(&body, &inner, around)?,
        data_type: expression.data_type().clone(),
        is_volatile: body.is_volatile(),
        memory: around.memory.clone(),
    };
    let given = given.iter().map(|value| lower(value, layout, around)).collect::<Result<Vec<_>>>()?;
    Ok(Lowered::Call(Arc::new(function), [given, captured].concat()))
}

fn in_list(arguments: &[Expr], layout: &Layout, around: &Surroundings<'_>) -> Result<Lowered> {
    let (value, list) = (&arguments[0], &arguments[1..]);
    let stored = Type::from_arrow(value.data_type()).ok().filter(|stored| !stored.is_nested());
    let fits_set = stored.is_some_and(|stored| stored.to_arrow() == *value.data_type());
    if fits_set
        && (list.len() > MAX_COMPARED_VALUES || value.as_column().is_none() || value.data_type().is_string())
    {
        let values = list.iter().filter_map(|item| Datum::from_array(&item.as_literal()?.0, 0));
        return Ok(Lowered::is_in(lower(value, layout, around)?, values));
    }
    let equalities = Expr::with_each_once(vec![value.clone()], |value| {
        Ok::<_, Error>(Expr::or(
            list.iter().map(|item| value[0].clone().compare(Comparison::Equal, item.clone())),
        ))
    });
    lower(&equalities?, layout, around)
}

fn not_distinct() -> Routine {
    Routine::new("is_not_distinct", |sides| {
        let [a, b] = [&sides[0], &sides[1]].map(lakebed_format::convert::normalize_floats);
        if !a.data_type().is_nested() {
            return Ok(Arc::new(arrow::compute::kernels::cmp::not_distinct(&a, &b)?));
        }
        let order = arrow::array::make_comparator(&a, &b, Default::default())?;
        Ok(Arc::new(
            (0..a.len()).map(|row| Some(order(row, row).is_eq())).collect::<arrow::array::BooleanArray>(),
        ))
    })
}

fn like() -> Routine {
    Routine::of_operands("like", |operands, rows| {
        let text = operands[0].expanded(rows)?;
        let matches = match &operands[1] {
            Operand::Constant(pattern) => arrow::compute::like(&text, &ArrowScalar::new(pattern)),
            Operand::Values(patterns) => arrow::compute::like(&text, patterns.as_string_view()),
        };
        Ok(Arc::new(matches?))
    })
}

/// A routine with its literal arguments, so that the executor computes only the others.
#[derive(Debug)]
struct BoundRoutine {
    routine: Routine,
    constants: Vec<Option<ArrayRef>>,
    data_type: DataType,
    memory: MemoryBudget,
}

fn routine(
    routine: &Routine,
    arguments: &[Expr],
    data_type: DataType,
    layout: &Layout,
    around: &Surroundings<'_>,
) -> Result<Lowered> {
    let constants = arguments.iter().map(|argument| Some(argument.as_literal()?.0.clone())).collect();
    let others = arguments.iter().filter(|argument| argument.as_literal().is_none());
    let others = others.map(|argument| lower(argument, layout, around)).collect::<Result<_>>()?;
    Ok(Lowered::Call(
        Arc::new(BoundRoutine {
            routine: routine.clone(),
            constants,
            data_type,
            memory: around.memory.clone(),
        }),
        others,
    ))
}

impl BoundRoutine {
    fn operands(&self, arguments: &[ArrayRef]) -> Vec<Operand> {
        let mut values = arguments.iter().cloned().map(Operand::Values);
        let operand =
            |constant: &Option<ArrayRef>| constant.clone().map(Operand::Constant).or_else(|| values.next());
        self.constants.iter().filter_map(operand).collect()
    }
}

impl ScalarFunction for BoundRoutine {
    fn call(&self, arguments: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        if rows == 0 {
            return Ok(arrow::array::new_empty_array(&self.data_type));
        }
        convert(&(self.routine.kernel.implementation)(&self.operands(arguments), rows)?, &self.data_type)
    }

    fn growth_bytes(&self, arguments: &[ArrayRef], rows: usize) -> usize {
        growth_bytes(self.routine.name(), &self.operands(arguments), rows, &self.data_type)
    }

    fn memory(&self) -> Option<&MemoryBudget> {
        Some(&self.memory)
    }

    fn data_type(&self) -> DataType {
        self.data_type.clone()
    }

    fn is_volatile(&self) -> bool {
        self.routine.is_volatile
    }
}
