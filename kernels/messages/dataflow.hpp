// The IR of messages: a pure dataflow graph, with no loops and no stores. Each node has a row of features for
// each source, target or edge, or one for all. An operand with fewer rows or features than its user is
// gathered and broadcast to it, so what depends on one end alone lives on the nodes by construction.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "tilewright/detail/format.hpp"
#include "tilewright/messages.hpp"

namespace tilewright::detail::message {

inline constexpr int kMaxFeatureRank = kMaxTileRank - 1;

enum class Kind : uint8_t {
  Input,     // a tensor
  Scalar,    // a number that a call gives
  Constant,  // whose Word is the attribute
  Degree,
  Uniform,  // random, from 0 to 1
  Tag,      // a float that differs for each edge, and is not 0

  Map,
  Softplus,  // has the derivative that its formula does not show, a sigmoid
  Convert,   // rounds to its type
  Detach,
  Guard,  // operand 0, or 0 at a node without edges; operand 1 is the Degree

  Broadcast,  // to more features, more rows, or both
  Reshape,
  Transpose,  // of the last two axes
  Slice,      // from the attribute on
  Cat,

  Reduce,  // along an axis, which stays
  Share,   // the derivative of a Reduce to an extreme: ties share it equally
  Linear,  // [..., K] times a shared [K, N]

  // These two look at the other edges that have the same end `over`.
  Weight,  // exp(x - max x), in which the maximum has no derivative
  Wins,    // whether x is the extreme

  // These reduce the rows of `over`.
  Aggregate,
  SoftmaxSum,  // of operand 0 times the Weight of operand 1
  TieSum,      // of operand 0 where operand 1 Wins
  Outer,       // of the products of [..., K] and [..., N], to a shared [K, N]
};

class Dataflow;
struct Node;

// A node. Equal nodes are one, and an operand sorts before its users.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const Node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_; }
  const Node& operator*() const { return *node_; }
  Expr operator[](size_t operand) const;

  friend bool operator==(Expr, Expr) = default;
  friend bool operator<(Expr a, Expr b);

 private:
  const Node* node_ = nullptr;
};

using Exprs = std::vector<Expr>;
using ExprSet = std::set<Expr>;

struct Node {
  int64_t width() const { return shape.product(); }
  bool is(Op operation) const { return kind == Kind::Map && op == operation; }
  bool is(double number) const { return kind == Kind::Constant && real_of(attribute) == number; }
  bool is_view() const { return kind >= Kind::Reshape && kind <= Kind::Slice; }
  bool reduces_rows() const { return kind >= Kind::Aggregate; }

  Kind kind;
  Exprs operands = {};
  Place place = Place::Shared;
  Shape shape = {};
  Op op = Op::Add;
  Place over = Place::Shared;
  int axis = 0;
  int64_t attribute = 0;  // where nothing else is said, it tells apart nodes that would be equal
  // In memory. It is given for an Input and a Convert, and all arithmetic is in the dataflow's `real`.
  DType type = DType::F32;

  // The dataflow fills these in.
  bool is_mask = false;
  int id = 0;
  Location where = {};
  Dataflow* flow = nullptr;
};

inline Expr Expr::operator[](size_t operand) const { return node_->operands[operand]; }
inline bool operator<(Expr a, Expr b) { return a->id < b->id; }

// Owns the nodes of a message, of its rewritten forms, and of its derivatives.
class Dataflow {
 public:
  // `floats` is the type in which its tensors meet.
  Dataflow(std::string name, DType floats) : name_(std::move(name)), floats_(floats) {}
  Dataflow(const Dataflow&) = delete;
  Dataflow& operator=(const Dataflow&) = delete;

  const std::string& name() const { return name_; }
  // The type of results and of the operands of products, and that of arithmetic.
  DType floats() const { return floats_; }
  DType real() const { return floats_ == DType::F64 ? DType::F64 : DType::F32; }

  Expr add(Node node);
  Expr node(size_t id) const { return Expr(&nodes_[id]); }
  Expr constant(double number);
  Expr degree(Place end) { return add({.kind = Kind::Degree, .place = end}); }
  // Equal to no other node.
  Expr add_distinct(Node node);

  // Notes the user's line, for the nodes and errors that follow.
  void at(Location where) { where_ = where; }

  template <class... Values>
  [[noreturn]] void reject(std::string_view pattern, const Values&... values) const {
    fail(ErrorKind::Kernel, "{}:{}: in message {}: {}", where_.file_name(), where_.line(), name_,
         format(pattern, values...));
  }

 private:
  std::string name_;
  DType floats_;
  std::deque<Node> nodes_;
  std::map<std::vector<int64_t>, Expr> numbered_;
  Location where_;
};

// "source", "target", "edge" or "shared".
std::string_view to_string(Place place);
constexpr bool is_end(Place place) { return place == Place::Source || place == Place::Target; }
// Whether `inner` has no rows that `outer` lacks.
constexpr bool lies_within(Place inner, Place outer) { return (inner | outer) == outer; }

std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);

// The constructors infer shapes and places. Their operands must fit.

Expr map(Op op, const Exprs& operands);
Expr softplus(Expr x);
Expr convert(Expr x, DType type);
Expr detach(Expr x);
Expr guard(Expr x, Place end);
Expr broadcast(Expr x, const Shape& shape, Place place = Place::Shared);
Expr zeros(Dataflow& flow, const Shape& shape, Place place = Place::Shared);
Expr reshape(Expr x, const Shape& shape);
Expr expand_dims(Expr x, int axis);
Expr transpose(Expr x);
Expr slice(Expr x, int axis, int64_t start, int64_t extent);
Expr cat(const Exprs& pieces, int axis);
Expr reduce(Op op, Expr x, int axis);
Expr linear(Expr x, Expr matrix);
Expr outer(Expr a, Expr b, Place over);
Expr among_edges(Kind kind, Op op, Expr x, Place end);
Expr aggregate(Op op, Expr x, Place place, Place over = Place::Edge);
Expr with_operands(Expr x, Exprs operands);

// An operand of the operators below.
struct Term {
  Term(Expr given) : node(given) {}
  Term(double given) : number(given) {}

  Expr node;
  double number = 0;
};

Expr map(Op op, std::initializer_list<Term> operands);
inline Expr operator-(Expr x) { return map(Op::Neg, {Term(x)}); }
inline Expr operator+(Term a, Term b) { return map(Op::Add, {a, b}); }
inline Expr operator-(Term a, Term b) { return map(Op::Sub, {a, b}); }
inline Expr operator*(Term a, Term b) { return map(Op::Mul, {a, b}); }
inline Expr operator/(Term a, Term b) { return map(Op::Div, {a, b}); }
inline Expr equal(Term a, Term b) { return map(Op::Eq, {a, b}); }
inline Expr less(Term a, Term b) { return map(Op::Lt, {a, b}); }
inline Expr maximum(Term a, Term b) { return map(Op::Maximum, {a, b}); }
inline Expr choose(Term mask, Term a, Term b) { return map(Op::Where, {mask, a, b}); }
inline Expr call(Op function, Term x) { return map(function, {x}); }

inline Expr without_reshapes(Expr x) { return x->kind == Kind::Reshape ? x[0] : x; }

// The roots, and all that they are computed from, operands first. It does not look below where it `stops`.
ExprSet cone(const Exprs& roots, const std::function<bool(Expr)>& stops = {});

// Applies `rule` from the leaves up, and again to what it gives, until it gives nothing. A replacement is
// broadcast to the rows and features of what it replaces.
Exprs rewrite(const Exprs& roots, const std::function<Expr(Expr)>& rule);

}  // namespace tilewright::detail::message
