#include "kernels/messages/evaluator.hpp"

#include <algorithm>

#include "kernels/messages/pass.hpp"
#include "kernels/support/seeds.hpp"

namespace tilewright::detail::message {
namespace {

enum FixedParameter : uint8_t { kSeed, kSeedOffset, kStates, kTensors };

Value integer_tile(int64_t number) { return trace::constant(DType::I64, number, {}); }
Value index_op(Op op, Value a, Value b) { return trace::map(op, DType::I64, {a, b}, {}); }
int64_t rows_of(Value tile) { return trace::shape_of(tile, {})[0]; }

Value as_matrix(Value tile) { return trace::reshape(tile, {-1, trace::shape_of(tile, {})[-1]}, {}); }

Access whole_row(Expr x, int64_t column = 0) { return {x, row_major_strides(x->shape), column}; }

}  // namespace

Site::Site(const Rows& rows, const tl::Tile<bool, 1>& present)
    : number(rows.number.lower({})), mask(present.lower({})) {
  if (rows.prefetched) prefetched = rows.prefetched->lower({});
}

Exprs tensors_of(const Step& step) {
  Exprs tensors = step.stores();
  tensors.insert(tensors.end(), step.reads.begin(), step.reads.end());
  return tensors;
}

std::vector<detail::ParameterType> parameters_of(const Step& step) {
  const DType real = step.row_work()[0]->flow->real();
  std::vector<detail::ParameterType> parameters{{ParameterKind::Scalar, DType::U64},
                                                {ParameterKind::View, DType::I64, true, true},
                                                {ParameterKind::View, real, false, true}};
  for (const Expr x : tensors_of(step)) {
    parameters.push_back(x->kind == Kind::Scalar ? detail::ParameterType{ParameterKind::Scalar, real}
                                                 : detail::ParameterType{ParameterKind::View, real, true});
  }
  return parameters;
}

Value number_tile(DType type, double number) { return trace::literal(DType::F64, to_word(number), type, {}); }

Value with_rank(Value tile, int features) {
  while (trace::shape_of(tile, {}).size() <= features) tile = trace::expand_dims(tile, 1, {});
  return tile;
}

Value where_rows(Value mask, Value tile, double other, DType type) {
  return trace::map(Op::Where, type,
                    {with_rank(mask, trace::shape_of(tile, {}).size() - 1), tile, number_tile(type, other)},
                    {});
}

Shape with_rows(int64_t rows, Shape features) {
  features.insert(0, rows);
  return features;
}

bool is_transposed(Expr x) {
  return x->kind == Kind::Outer && x->shape[0] <= tuning::kMostDotRows / 2 && x->shape[0] < x->shape[1];
}

Evaluator::Evaluator(const Step& step, int first_parameter, bool allows_tf32)
    : step_(&step),
      first_parameter_(first_parameter),
      allows_tf32_(allows_tf32),
      real_(step.row_work()[0]->flow->real()) {
  sites_[0].emplace(Rows{tl::zeros<int64_t>(1)}, tl::full<bool>(1, true));
}

Evaluator Evaluator::on_nodes(Place end, const Site& nodes, bool have_edges) const {
  Evaluator there = *this;
  there.sites_[static_cast<size_t>(end)] = nodes;
  there.have_edges_ = have_edges;
  return there;
}

Evaluator Evaluator::on_edges(const EdgeTile& edges, const std::optional<Site>& in_chunk) const {
  Evaluator there = *this;
  there.in_chunk_ = in_chunk;
  for (size_t place = 1; const Rows* rows : {&edges.source, &edges.target, &edges.edge}) {
    if (!sites_[place]) there.sites_[place].emplace(*rows, edges.present);
    ++place;
  }
  there.have_edges_ = true;
  return there;
}

Value Evaluator::operator()(Expr x) {
  if (!tiles_.contains(x)) {
    const Value tile = compute(x);
    tiles_[x] = tile;
  }
  return tiles_[x];
}

void Evaluator::hoist(const Exprs& roots, Place place) {
  const auto stops = [&](Expr x) { return lies_within(x->place, place) || step_->reads.contains(x); };
  for (const Expr x : cone(roots, stops)) {
    const bool is_there = x->kind != Kind::Degree || step_->reads.contains(x);
    if (lies_within(x->place, place) && is_there) (*this)(x);
  }
}

ExprSet Evaluator::nodes_on_edges() const {
  ExprSet nodes = cone(step_->row_work(), [&](Expr x) { return x->place == Place::Shared || is_loaded(x); });
  std::erase_if(nodes, [](Expr x) { return x->place == Place::Shared; });
  return nodes;
}

void Evaluator::start_loads() {
  ExprSet users = nodes_on_edges();
  std::erase_if(users, [&](Expr x) { return is_loaded(x); });
  users.insert(step_->totals.begin(), step_->totals.end());
  ExprSet loads;
  for (const Expr user : users) {
    for (size_t n = 0; n < user->operands.size() && user->kind != Kind::Convert; ++n) {
      const Expr x = user[n];
      if (x->place == Place::Shared) continue;
      if (is_loaded(x)) loads.insert(x);
      // An operand is copied straight to where its dot reads it.
      if (is_edge_product(user) && x->kind == Kind::Convert && is_loaded(x[0])) operand_of(user, n);
    }
  }
  for (int room = tuning::kEarlyTiles; const Expr x : loads) {
    if (x->width() <= tuning::kThinMatrix || room-- > 0) bind(x, trace::keep((*this)(x), x->where));
  }
}

void Evaluator::prefetch(const EdgeTile& edges) const {
  for (const Expr x : nodes_on_edges()) {
    const std::optional<Access> access = access_of(x, step_->reads);
    if (!access) continue;
    const Rows& rows = x->place == Place::Edge ? edges.edge : edges[side_of(x->place)];
    trace::prefetch(
        trace::view_at(parameter_of(access->tensor), {rows.number.lower({}), first_column(x, *access)}),
        std::min<int64_t>(x->width(), tuning::kMostPrefetchedFeatures), x->where);
  }
}

Value Evaluator::compute(Expr x) {
  if (const std::optional<Access> access = access_of(x, step_->reads)) return load(x, *access);
  const Location where = x->where;
  const Shape features = step_->slicing.shape_of(x);
  const auto operand = [&](size_t n) { return with_rank((*this)(x[n]), features.size()); };
  switch (x->kind) {
    case Kind::Scalar: return trace::expand_dims(parameter_of(x), 0, where);
    case Kind::Constant: return trace::expand_dims(number_tile(real_, real_of(x->attribute)), 0, where);
    case Kind::Degree: {
      const Site& nodes = site_of(x->place);
      const auto bound = [&](int next) {
        const Value entry = index_op(Op::Add, nodes.number, integer_tile(next));
        return trace::load(trace::view_at(parameter_of(x), {entry}), nodes.mask, integer_tile(0), where);
      };
      return index_op(Op::Sub, bound(1), bound(0));
    }
    case Kind::Uniform: {
      constexpr int kStreamShift = 52;
      const auto seed =
          whole_seed(detail::Parameter<tl::Scalar<uint64_t>>::bind(first_parameter_ + kSeed),
                     detail::Parameter<std::optional<Indices>>::bind(first_parameter_ + kSeedOffset));
      const Value row =
          index_op(Op::Mul, with_rank(site_of(x->place).number, features.size()), integer_tile(x->width()));
      const Value counter = index_op(Op::Add, row, columns(x, whole_row(x, x->attribute << kStreamShift)));
      return trace::random(trace::Distribution::Uniform, seed.lower(where), counter, where)[0];
    }
    case Kind::Tag: {
      // As the bits of an f32, this is the least normal number.
      const Value number = index_op(Op::Add, site_of(Place::Edge).number, integer_tile(1 << 23));
      if (real_ == DType::F64) return number;
      return trace::bitcast(trace::map(Op::Cast, DType::I32, {number}, where), real_, where);
    }
    case Kind::Map: {
      const DType type = info(x->op).domain == Domain::Bits ? DType::Bool : real_;
      Values tiles;
      for (size_t n = 0; n < x->operands.size(); ++n) tiles.push_back(operand(n));
      if (tiles.size() == 1) return trace::map(x->op, type, {tiles[0]}, where);
      if (tiles.size() == 2) return trace::map(x->op, type, {tiles[0], tiles[1]}, where);
      return trace::map(x->op, type, {tiles[0], tiles[1], tiles[2]}, where);
    }
    case Kind::Convert: return trace::map(Op::Cast, x->type, {operand(0)}, where);
    case Kind::Guard:
      if (have_edges_) return operand(0);
      return where_rows(trace::map(Op::Gt, real_, {(*this)(x[1]), integer_tile(0)}, where), operand(0), 0,
                        real_);
    case Kind::Broadcast:
      return trace::broadcast_to(operand(0), with_rows(rows_of(operand(0)), features), where);
    case Kind::Reshape: return trace::reshape((*this)(x[0]), with_rows(-1, features), where);
    case Kind::Transpose:
      return trace::permute(operand(0), features.size() == 2 ? Shape{0, 2, 1} : Shape{0, 1, 3, 2}, where);
    case Kind::Slice:
      return trace::slice(operand(0), x->axis + 1, x->attribute, x->attribute + features[x->axis], 1, where);
    case Kind::Cat: {
      int64_t rows = 1;
      for (size_t n = 0; n < x->operands.size(); ++n) rows = std::max(rows, rows_of(operand(n)));
      const auto piece = [&](size_t n) {
        return trace::broadcast_to(operand(n), with_rows(rows, step_->slicing.shape_of(x[n])), where);
      };
      Value joined = piece(0);
      for (size_t n = 1; n < x->operands.size(); ++n)
        joined = trace::cat(real_, joined, piece(n), x->axis + 1, where);
      return joined;
    }
    case Kind::Reduce:
      return trace::expand_dims(trace::reduce(x->op, real_, operand(0), x->axis + 1, where), x->axis + 1,
                                where);
    case Kind::Share: return share(x);
    case Kind::Linear:
      return trace::reshape(add_product(x, number_tile(real_, 0)), with_rows(-1, x->shape), where);
    default: fail(ErrorKind::Internal, "{}: a pass needs a value that it does not read", x->flow->name());
  }
}

Value Evaluator::share(Expr x) {
  const Location where = x->where;
  const auto along = [&](Op op, Value tile) {
    return trace::expand_dims(trace::reduce(op, real_, tile, x->axis + 1, where), x->axis + 1, where);
  };
  const Value kept = trace::keep(trace::map(Op::Cast, real_, {(*this)(x[0])}, where), where);
  const Value wins = trace::map(Op::Eq, real_, {kept, along(x->op, kept)}, where);
  return trace::map(Op::Div, real_, {wins, along(Op::Add, wins)}, where);
}

Value Evaluator::operand_of(Expr product, size_t n) {
  const Location where = product->where;
  const DType type = product->flow->floats();
  if (product->kind == Kind::Linear) {
    const Value tile = trace::map(Op::Cast, type, {(*this)(product[n])}, where);
    return n == 0 ? as_matrix(tile) : trace::select(tile, 0, integer_tile(0), where);
  }
  const Value matrix = as_matrix(where_rows(site_of(product->over).mask, (*this)(product[n]), 0, type));
  return n == size_t{is_transposed(product)} ? trace::permute(matrix, {1, 0}, where) : matrix;
}

Value Evaluator::add_product(Expr x, Value sums) {
  const size_t first = is_transposed(x) ? 1 : 0;
  const Value left = operand_of(x, first);
  return trace::dot(left, operand_of(x, 1 - first), sums, allows_tf32_, x->where);
}

Value Evaluator::parameter_of(Expr x, bool is_stored) const {
  const Exprs tensors = tensors_of(*step_);
  const auto found =
      std::find(tensors.begin() + (is_stored ? 0 : std::ssize(step_->stores())), tensors.end(), x);
  return trace::parameter(first_parameter_ + kTensors + static_cast<int>(found - tensors.begin()));
}

Value Evaluator::first_column(Expr x, const Access& access) const {
  if (!step_->slicing.cut.contains(x)) return integer_tile(access.offset);
  const int axis = leading_axis(x->shape);
  const Value stride = integer_tile(step_->slicing.shape_of(x)[axis] * access.strides[axis]);
  return index_op(Op::Add, index_op(Op::Mul, trace::program_id(1, {}), stride), integer_tile(access.offset));
}

Value Evaluator::columns(Expr x, const Access& access) const {
  const Shape features = step_->slicing.shape_of(x);
  Value column = first_column(x, access);
  for (int axis = 0; axis < features.size(); ++axis) {
    const Value steps =
        index_op(Op::Mul, trace::arange(0, features[axis], {}), integer_tile(access.strides[axis]));
    column = index_op(Op::Add, axis == 0 ? column : trace::expand_dims(column, -1, {}), steps);
  }
  return column;
}

Value Evaluator::pointers(Value view, Expr x, const Access& access, const Site& site) const {
  return trace::view_at(view, {with_rank(site.number, x->shape.size()), columns(x, access)});
}

Value Evaluator::load(Expr x, const Access& access) const {
  const Site& site = step_->chunked.contains(access.tensor) ? *in_chunk_ : site_of(x->place);
  const Value view = parameter_of(access.tensor);
  if (site.prefetched) {
    tl::if_(tl::Scalar<int64_t>(*site.prefetched) >= 0, [&] {
      trace::prefetch(trace::view_at(view, {*site.prefetched, first_column(x, access)}),
                      std::min<int64_t>(step_->slicing.shape_of(x).product(), tuning::cpu::kMostPrefetched),
                      x->where);
    });
  }
  const Value tile = trace::load(pointers(view, x, access, site), with_rank(site.mask, x->shape.size()),
                                 integer_tile(0), x->where);
  return x->is_mask ? trace::map(Op::Cast, DType::Bool, {tile}, x->where) : tile;
}

void Evaluator::store(Expr x, Value tile, const Site& site) const {
  trace::store(pointers(parameter_of(x, true), x, whole_row(x), site), tile,
               with_rank(site.mask, x->shape.size()), x->where);
}

Value Evaluator::load_state(Expr model, int64_t column, const Site& site, double other) const {
  return trace::load(
      pointers(trace::parameter(first_parameter_ + kStates), model, whole_row(model, column), site),
      with_rank(site.mask, model->shape.size()), number_tile(real_, other), model->where);
}

void Evaluator::store_state(Expr model, int64_t column, Value tile, const Site& site) const {
  trace::store(pointers(trace::parameter(first_parameter_ + kStates), model, whole_row(model, column), site),
               tile, with_rank(site.mask, model->shape.size()), model->where);
}

}  // namespace tilewright::detail::message
