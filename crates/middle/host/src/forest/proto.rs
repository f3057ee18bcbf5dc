//! The fields of Yggdrasil Decision Forests' messages that inference reads.

use prost::{Enumeration, Message, Oneof};

/// `header.pb`.
#[derive(Message)]
pub struct ModelHeader {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "Task", tag = "2")]
    pub task: i32,
    #[prost(int32, tag = "3")]
    pub label_column: i32,
    #[prost(int32, repeated, tag = "5")]
    pub input_columns: Vec<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Task {
    Undefined = 0,
    Classification = 1,
    Regression = 2,
    Ranking = 3,
    CategoricalUplift = 4,
    NumericalUplift = 5,
    AnomalyDetection = 6,
}

/// `data_spec.pb`.
#[derive(Message)]
pub struct DataSpecification {
    #[prost(message, repeated, tag = "1")]
    pub columns: Vec<Column>,
}

#[derive(Message)]
pub struct Column {
    #[prost(enumeration = "ColumnType", tag = "1")]
    pub ty: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    #[prost(message, optional, tag = "6")]
    pub categorical: Option<Categorical>,
    #[prost(message, optional, tag = "8")]
    pub discretized: Option<Discretized>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ColumnType {
    Other = 0,
    Numerical = 1,
    Categorical = 4,
    CategoricalSet = 5,
    Boolean = 7,
    Discretized = 9,
}

#[derive(Message)]
pub struct Categorical {
    /// With category 0, which is for values that training has not seen.
    #[prost(int64, tag = "2")]
    pub count: i64,
    /// Empty where the values were integers to start with.
    #[prost(message, repeated, tag = "7")]
    pub items: Vec<Item>,
}

#[derive(Message)]
pub struct Item {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Count>,
}

/// Any message whose first field is the one integer that is wanted.
#[derive(Message)]
pub struct Count {
    #[prost(int64, tag = "1")]
    pub value: i64,
}

/// Likewise for a float.
#[derive(Message)]
pub struct Number {
    #[prost(float, tag = "1")]
    pub value: f32,
}

#[derive(Message)]
pub struct Discretized {
    #[prost(float, repeated, tag = "1")]
    pub boundaries: Vec<f32>,
}

/// The start of the header of each kind of forest.
#[derive(Message)]
pub struct ForestHeader {
    #[prost(int32, tag = "1")]
    pub shards: i32,
    #[prost(int64, tag = "2")]
    pub trees: i64,
}

#[derive(Message)]
pub struct BoostingHeader {
    #[prost(int32, tag = "3")]
    pub loss: i32,
    #[prost(float, repeated, tag = "4")]
    pub initial_predictions: Vec<f32>,
    #[prost(int32, optional, tag = "5", default = "1")]
    pub trees_per_round: Option<i32>,
    #[prost(bool, tag = "9")]
    pub output_logits: bool,
}

#[derive(Message)]
pub struct RandomForestHeader {
    #[prost(bool, optional, tag = "3", default = "true")]
    pub winner_takes_all: Option<bool>,
}

/// A node is a leaf unless it has a split.
#[derive(Message)]
pub struct Node {
    #[prost(message, optional, tag = "1")]
    pub classifier: Option<Classifier>,
    #[prost(message, optional, tag = "2")]
    pub regressor: Option<Number>,
    #[prost(message, optional, tag = "3")]
    pub split: Option<Split>,
    #[prost(message, optional, tag = "5")]
    pub uplift: Option<Uplift>,
}

#[derive(Message)]
pub struct Classifier {
    #[prost(int32, tag = "1")]
    pub winner: i32,
    #[prost(message, optional, tag = "2")]
    pub distribution: Option<Distribution>,
}

#[derive(Message)]
pub struct Distribution {
    #[prost(double, repeated, tag = "1")]
    pub counts: Vec<f64>,
    #[prost(double, tag = "2")]
    pub sum: f64,
}

#[derive(Message)]
pub struct Uplift {
    #[prost(float, repeated, tag = "4")]
    pub effects: Vec<f32>,
}

#[derive(Message)]
pub struct Split {
    /// The answer for a missing value.
    #[prost(bool, tag = "1")]
    pub if_missing: bool,
    #[prost(int32, tag = "2")]
    pub column: i32,
    #[prost(message, optional, tag = "3")]
    pub condition: Option<Condition>,
}

#[derive(Message)]
pub struct Condition {
    #[prost(oneof = "Test", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub test: Option<Test>,
}

#[derive(Oneof)]
pub enum Test {
    #[prost(message, tag = "1")]
    IsMissing(()),
    #[prost(message, tag = "2")]
    AtLeast(Number),
    #[prost(message, tag = "3")]
    IsTrue(()),
    #[prost(message, tag = "4")]
    InList(List),
    #[prost(message, tag = "5")]
    InBitmap(Bitmap),
    #[prost(message, tag = "6")]
    BinAtLeast(Count),
    #[prost(message, tag = "7")]
    Oblique(Oblique),
}

#[derive(Message)]
pub struct List {
    #[prost(int32, repeated, tag = "1")]
    pub categories: Vec<i32>,
}

#[derive(Message)]
pub struct Bitmap {
    #[prost(bytes = "vec", tag = "1")]
    pub bits: Vec<u8>,
}

#[derive(Message)]
pub struct Oblique {
    #[prost(int32, repeated, tag = "1")]
    pub columns: Vec<i32>,
    #[prost(float, repeated, tag = "2")]
    pub weights: Vec<f32>,
    #[prost(float, tag = "3")]
    pub threshold: f32,
    /// What stands for each column's missing value. Older models have none.
    #[prost(float, repeated, tag = "4")]
    pub stand_ins: Vec<f32>,
}
