//! Expressions. Each has its type from the moment that it is bound, and its operands have the types that it needs.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, Int64Array, StringViewArray, new_null_array,
};
use arrow::datatypes::DataType;
use lakebed_format::convert::convert;
use lakebed_format::{Comparison, Datum};
use lakebed_query::Arithmetic;

use super::{Column, ColumnSet, DefinitionId, Routine};

/// An expression of at most this many nodes is copied wherever it is needed again.
const MAX_COPIED_NODES: usize = 8;

/// An expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A column of the operator's input, or of an enclosing query.
    Column(Column),
    /// A constant.
    Literal(Literal),
    /// A value that an enclosing [`Function::Let`] or [`Function::Lambda`] provides.
    Local(Local),
    /// A function of other expressions.
    Call(Arc<Call>),
}

/// One value, in an array of one row.
#[derive(Clone, Debug)]
pub struct Literal(pub ArrayRef);

/// A variable within an expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Local {
    /// The level of the lambda or the `Let` that provides it. The innermost one of that level counts.
    pub level: usize,
    /// Which of that one's variables it is.
    pub position: usize,
    /// The type of its values.
    pub data_type: DataType,
}

/// A function with its arguments.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// The function.
    pub function: Function,
    /// Its arguments.
    pub arguments: Vec<Expr>,
    data_type: DataType,
    size: usize,
    is_volatile: bool,
    can_fail: bool,
    is_constant: bool,
}

/// What a [`Call`] computes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// Arithmetic on two numbers of any types.
    Arithmetic(Arithmetic),
    /// A comparison of two values of one type.
    Compare(Comparison),
    /// Equality under which NULL equals NULL.
    IsNotDistinct,
    /// SQL's AND of any number of conditions.
    And,
    /// SQL's OR of any number of conditions.
    Or,
    /// SQL's NOT.
    Not,
    /// `IS NULL`.
    IsNull,
    /// Conditions and values in turns, and last the value for all other rows.
    Case,
    /// A conversion that fails on a value which does not fit.
    Cast,
    /// A conversion that gives NULL for a value which does not fit.
    TryCast,
    /// Whether the first argument is among the others, which are literals of its type and not NULL.
    InList,
    /// Whether the first argument fits the second, a pattern in which a backslash escapes.
    Like,
    /// The last argument, in which the locals of this level stand for the others. Those are computed once.
    Let(usize),
    /// Computes the last argument for each element of the first. In it, the locals of this level stand for
    /// the element, and for its position or the result so far.
    Lambda(LambdaKind, usize),
    /// The one argument, or true where computing it fails. It lets a condition drop rows early, while the
    /// condition itself stays where its errors count.
    Lenient,
    /// The one argument, or NULL in the rows for which computing it fails.
    Try,
    /// A parameter that has no value yet, counted from 0.
    Parameter(usize),
    /// The value of a scalar subquery that depends on no row.
    Scalar(DefinitionId),
    /// Any other function.
    Routine(Routine),
}

/// What becomes of the results of a lambda.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LambdaKind {
    /// They make a new array.
    Transform,
    /// The elements for which the result is true make a new array.
    Filter,
    /// Each goes on to the next element, and the last is the result. The second argument goes to the first element.
    Reduce,
}

impl Literal {
    /// Whether it is NULL.
    pub fn is_null(&self) -> bool {
        self.0.logical_null_count() > 0
    }

    /// Its value, if it is text.
    pub fn as_text(&self) -> Option<&str> {
        self.0.as_string_view_opt().filter(|text| text.is_valid(0)).map(|text| text.value(0))
    }

    /// Its value, if it is an integer.
    pub fn as_integer(&self) -> Option<i64> {
        let wide = convert(&self.0, &DataType::Int64).ok().filter(|_| self.0.data_type().is_integer())?;
        Datum::from_array(&wide, 0)?.as_int()?.try_into().ok()
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.0.data_type() == other.0.data_type() && *self.0 == *other.0
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.data_type().hash(state);
        hash_value(&self.0, state);
    }
}

/// Hashes the one value of `array`, so that different values feed different bytes.
fn hash_value<H: Hasher>(array: &ArrayRef, state: &mut H) {
    let is_null = array.logical_null_count() > 0;
    is_null.hash(state);
    let mut hash_all = |values: ArrayRef| {
        values.len().hash(state);
        (0..values.len()).for_each(|row| hash_value(&values.slice(row, 1), state));
    };
    let bytes = |data: ArrayData, width: usize| data.buffers()[0][data.offset() * width..][..width].to_vec();
    match array.data_type() {
        _ if is_null => {}
        DataType::List(_) => hash_all(array.as_list::<i32>().value(0)),
        DataType::Map(..) => hash_all(Arc::new(array.as_map().value(0))),
        DataType::Struct(_) => array.as_struct().columns().iter().cloned().for_each(hash_all),
        flat => match flat.primitive_width() {
            Some(width) => bytes(array.to_data(), width).hash(state),
            None => arrow::util::display::array_value_to_string(array, 0).ok().hash(state),
        },
    }
}

/// Whether every value of `from` is the same value in `to`.
pub fn is_widening(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let digits = |data_type: &DataType| match data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            Some((i32::from(*precision) - i32::from(*scale), *scale))
        }
        _ => None,
    };
    let holds_digits =
        digits(from).zip(digits(to)).is_some_and(|(from, to)| from.0 <= to.0 && from.1 <= to.1);
    from == to
        || from.is_null()
        || (from.is_string() && to.is_string())
        || (holds_digits && (from.is_integer() || to.is_decimal()))
        || matches!((from, to), (Float32, Float64))
}

impl Function {
    /// Whether it can raise an error of its own.
    fn can_fail(&self, arguments: &[Expr], data_type: &DataType) -> bool {
        // The type of a decimal result holds every value, unless it was cut to 38 digits.
        let holds_all = data_type.is_floating() || matches!(data_type, DataType::Decimal128(..38, _));
        match self {
            Self::Arithmetic(Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply) => !holds_all,
            Self::Arithmetic(operator) => {
                let divisor = arguments[1].as_literal().and_then(Literal::as_integer);
                divisor.is_none_or(|divisor| divisor <= 0)
                    || !(holds_all
                        || *operator == Arithmetic::Remainder
                        || arguments[0].data_type().is_integer())
            }
            Self::Cast => {
                let from = arguments[0].data_type();
                let is_to_double = from.is_numeric() && *data_type == DataType::Float64;
                !(is_widening(from, data_type)
                    || is_to_double
                    || (data_type.is_string() && from.is_primitive()))
            }
            Self::Routine(routine) => routine.can_fail,
            Self::Scalar(_) => true,
            Self::Compare(_)
            | Self::IsNotDistinct
            | Self::And
            | Self::Or
            | Self::Not
            | Self::IsNull
            | Self::Case
            | Self::TryCast
            | Self::InList
            | Self::Like
            | Self::Let(_)
            | Self::Try
            | Self::Lambda(..)
            | Self::Lenient
            | Self::Parameter(_) => false,
        }
    }
}

impl From<Column> for Expr {
    fn from(column: Column) -> Self {
        Self::Column(column)
    }
}

impl From<&Column> for Expr {
    fn from(column: &Column) -> Self {
        Self::Column(column.clone())
    }
}

/// The constructors. They convert nothing, so their operands must have the right types.
impl Expr {
    /// A call that gives `data_type`.
    pub fn call(function: Function, arguments: Vec<Self>, data_type: DataType) -> Self {
        let is_own_volatile = matches!(&function, Function::Routine(routine) if routine.is_volatile);
        let is_unknown = matches!(function, Function::Parameter(_) | Function::Scalar(_));
        let can_fail = !matches!(function, Function::Lenient | Function::Try)
            && (function.can_fail(&arguments, &data_type) || arguments.iter().any(Self::can_fail));
        Self::Call(Arc::new(Call {
            size: arguments.iter().fold(1, |size, argument| size.saturating_add(argument.size())),
            is_volatile: is_own_volatile || arguments.iter().any(Self::is_volatile),
            can_fail,
            is_constant: !is_own_volatile && !is_unknown && arguments.iter().all(Self::is_constant),
            function,
            arguments,
            data_type,
        }))
    }

    /// A call of `routine` that gives `data_type`.
    pub fn routine(routine: Routine, arguments: Vec<Self>, data_type: DataType) -> Self {
        Self::call(Function::Routine(routine), arguments, data_type)
    }

    /// A call that gives a truth value.
    pub fn condition(function: Function, arguments: Vec<Self>) -> Self {
        Self::call(function, arguments, DataType::Boolean)
    }

    /// The one value of `array`.
    pub fn literal(array: impl Array + 'static) -> Self {
        Self::Literal(Literal(Arc::new(array)))
    }

    /// NULL of a type.
    pub fn null(data_type: &DataType) -> Self {
        Self::Literal(Literal(new_null_array(data_type, 1)))
    }

    /// TRUE or FALSE.
    pub fn truth(value: bool) -> Self {
        Self::literal(BooleanArray::from(vec![value]))
    }

    /// A BIGINT.
    pub fn integer(value: i64) -> Self {
        Self::literal(Int64Array::from(vec![value]))
    }

    /// A string.
    pub fn text(value: &str) -> Self {
        Self::literal(StringViewArray::from(vec![value]))
    }

    /// A comparison with a value of the same type.
    pub fn compare(self, comparison: Comparison, other: Self) -> Self {
        Self::condition(Function::Compare(comparison), vec![self, other])
    }

    /// `IS NOT DISTINCT FROM` a value of the same type.
    pub fn not_distinct_from(self, other: Self) -> Self {
        Self::condition(Function::IsNotDistinct, vec![self, other])
    }

    /// `NOT`.
    pub fn negated(self) -> Self {
        Self::condition(Function::Not, vec![self])
    }

    /// `NOT`, if `is_negated`.
    pub fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { self.negated() } else { self }
    }

    /// This condition, or true where computing it fails.
    pub fn lenient(self) -> Self {
        if self.can_fail() { Self::condition(Function::Lenient, vec![self]) } else { self }
    }

    /// This value, or NULL in the rows for which computing it fails.
    pub fn or_null(self) -> Self {
        let data_type = self.data_type().clone();
        let value = match self.as_call() {
            Some((Function::Routine(routine @ Routine { kernel_or_null: Some(kernel), .. }), arguments)) => {
                let routine = Routine { kernel: kernel.clone(), kernel_or_null: None, ..routine.clone() };
                Self::routine(routine, arguments.to_vec(), data_type.clone())
            }
            _ => self,
        };
        if value.can_fail() { Self::call(Function::Try, vec![value], data_type) } else { value }
    }

    /// `IS NULL`.
    pub fn is_null(self) -> Self {
        Self::condition(Function::IsNull, vec![self])
    }

    /// The AND of `parts`, which is true if there are none.
    pub fn and(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Function::And, parts)
    }

    /// The OR of `parts`, which is false if there are none.
    pub fn or(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Function::Or, parts)
    }

    fn connect(function: Function, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = Vec::from_iter(parts);
        match parts.len() {
            0 => Self::truth(function == Function::And),
            1 => parts.remove(0),
            _ => Self::condition(function, parts),
        }
    }

    /// The value beside the first true condition, or else `otherwise`.
    pub fn case(branches: impl IntoIterator<Item = (Self, Self)>, otherwise: Self) -> Self {
        let mut arguments: Vec<Self> = branches.into_iter().flat_map(<[Self; 2]>::from).collect();
        if arguments.is_empty() {
            return otherwise;
        }
        let data_type = otherwise.data_type().clone();
        arguments.push(otherwise);
        Self::call(Function::Case, arguments, data_type)
    }

    /// This value, or where it is NULL `otherwise`.
    pub fn or_else(self, otherwise: Self) -> Self {
        let choose = |values: Vec<Self>| {
            Ok::<_, std::convert::Infallible>(Self::case(
                [(values[0].clone().is_null().negated(), values[0].clone())],
                otherwise,
            ))
        };
        let Ok(chosen) = Self::with_each_once(vec![self], choose);
        chosen
    }

    /// A conversion to `to`. A literal that fits is converted at once.
    pub fn cast(self, to: &DataType) -> Self {
        match &self {
            _ if self.data_type() == to => self,
            Self::Literal(value) if let Ok(converted) = convert(&value.0, to) => {
                Self::Literal(Literal(converted))
            }
            // A parameter takes the type of the first place that needs one.
            Self::Call(call)
                if matches!(call.function, Function::Parameter(_)) && call.data_type.is_null() =>
            {
                Self::call(call.function.clone(), Vec::new(), to.clone())
            }
            _ => Self::call(Function::Cast, vec![self], to.clone()),
        }
    }

    /// The expression that `build` makes of `values`. It may use each many times, and each is computed once.
    pub fn with_each_once<E>(
        values: Vec<Self>,
        build: impl FnOnce(Vec<Self>) -> Result<Self, E>,
    ) -> Result<Self, E> {
        Self::with_each_once_at(0, values, build)
    }

    /// Like [`with_each_once`](Self::with_each_once), where `build` may use that too. Nothing else within reach of
    /// `build` may have this `level`.
    pub fn with_each_once_at<E>(
        level: usize,
        values: Vec<Self>,
        build: impl FnOnce(Vec<Self>) -> Result<Self, E>,
    ) -> Result<Self, E> {
        if values.iter().all(Self::is_cheap_to_copy) {
            return build(values);
        }
        let mut arguments = Vec::new();
        let mut stand_in = |value: Self| {
            if matches!(value, Self::Literal(_) | Self::Column(_)) {
                return value;
            }
            let local = Local { level, position: arguments.len(), data_type: value.data_type().clone() };
            arguments.push(value);
            Self::Local(local)
        };
        let body = build(values.into_iter().map(&mut stand_in).collect())?;
        let data_type = body.data_type().clone();
        arguments.push(body);
        Ok(Self::call(Function::Let(level), arguments, data_type))
    }
}

/// What is known of an expression.
impl Expr {
    /// The type of its values.
    pub fn data_type(&self) -> &DataType {
        match self {
            Self::Column(column) => column.data_type(),
            Self::Literal(value) => value.0.data_type(),
            Self::Local(local) => &local.data_type,
            Self::Call(call) => &call.data_type,
        }
    }

    /// The number of its nodes.
    pub fn size(&self) -> usize {
        if let Self::Call(call) = self { call.size } else { 1 }
    }

    /// Whether it is small, and gives the same value each time.
    pub fn is_cheap_to_copy(&self) -> bool {
        self.size() <= MAX_COPIED_NODES && !self.is_volatile()
    }

    /// Whether computing it twice for one row may give two values.
    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::Call(call) if call.is_volatile)
    }

    /// Whether it raises an error for some rows.
    pub fn can_fail(&self) -> bool {
        matches!(self, Self::Call(call) if call.can_fail)
    }

    /// Whether it can be computed before the statement runs.
    pub fn is_constant(&self) -> bool {
        match self {
            Self::Literal(_) => true,
            Self::Call(call) => call.is_constant,
            Self::Column(_) | Self::Local(_) => false,
        }
    }

    /// The column that it is.
    pub fn as_column(&self) -> Option<&Column> {
        if let Self::Column(column) = self { Some(column) } else { None }
    }

    /// The literal that it is.
    pub fn as_literal(&self) -> Option<&Literal> {
        if let Self::Literal(value) = self { Some(value) } else { None }
    }

    /// Its value, if it is a literal string.
    pub fn as_text(&self) -> Option<&str> {
        self.as_literal()?.as_text()
    }

    /// Its value, if it is the literal TRUE or FALSE.
    pub fn as_truth(&self) -> Option<bool> {
        self.as_literal()?.0.as_boolean_opt()?.iter().next()?
    }

    /// Its function and its arguments, if it is a call.
    pub fn as_call(&self) -> Option<(&Function, &[Self])> {
        if let Self::Call(call) = self { Some((&call.function, &call.arguments)) } else { None }
    }

    /// The operands of a tree of calls of `function`, from left to right. That is itself alone if it is no such call.
    pub fn operands_of(&self, function: &Function) -> Vec<&Self> {
        let mut operands = Vec::new();
        let mut waiting = vec![self];
        while let Some(part) = waiting.pop() {
            match part.as_call() {
                Some((own, arguments)) if own == function => waiting.extend(arguments.iter().rev()),
                _ => operands.push(part),
            }
        }
        operands
    }

    /// The conditions that must all hold for it to hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        self.operands_of(&Function::And)
    }

    /// Calls `visit` for it and all its parts, outermost first.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        if let Self::Call(call) = self {
            call.arguments.iter().for_each(|argument| argument.visit(visit));
        }
    }

    /// Whether it or one of its parts passes `test`.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || matches!(self, Self::Call(call) if call.arguments.iter().any(|argument| argument.any(test)))
    }

    /// The columns that it reads.
    pub fn columns(&self) -> ColumnSet {
        let mut columns = ColumnSet::new();
        self.visit(&mut |part| columns.extend(part.as_column().cloned()));
        columns
    }

    /// Whether it reads one of `columns`.
    pub fn reads_any(&self, columns: &ColumnSet) -> bool {
        self.any(&|part| part.as_column().is_some_and(|column| columns.contains(column)))
    }

    /// Whether all columns that it reads are among `columns`.
    pub fn reads_only(&self, columns: &ColumnSet) -> bool {
        !self.any(&|part| part.as_column().is_some_and(|column| !columns.contains(column)))
    }

    /// Whether it uses the value of a scalar subquery.
    pub fn has_scalar(&self) -> bool {
        self.any(&|part| matches!(part.as_call(), Some((Function::Scalar(_), _))))
    }

    /// The same call of other arguments.
    pub fn map_arguments(&self, change: impl FnMut(&Self) -> Self) -> Self {
        let Self::Call(call) = self else { return self.clone() };
        Self::call(call.function.clone(), call.arguments.iter().map(change).collect(), call.data_type.clone())
    }

    /// The same expression, with what `replacement` gives in place of the outermost parts for which it gives anything.
    pub fn replace(&self, replacement: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        replacement(self).unwrap_or_else(|| self.map_arguments(|argument| argument.replace(replacement)))
    }

    /// The same expression, with `values` in place of their columns.
    pub fn substitute(&self, values: &HashMap<Column, Self>) -> Self {
        self.replace(&mut |part| values.get(part.as_column()?).cloned())
    }
}
