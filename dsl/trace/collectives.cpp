// Operations along an axis.
#include <algorithm>

#include "dsl/trace/combiner.hpp"

namespace tilewright::detail::trace {
namespace {

// How many values one step of a user's reduction combines. Each step costs a trip through storage, and on a
// GPU a barrier.
constexpr int64_t kReduceRadix = 8;

// Nothing is combined in fewer than 32 bits, so a sum of 16-bit floats is rounded once.
DType working_type(DType type) {
  return size_of(type) >= 4 ? type : is_floating(type) ? DType::F32 : DType::I32;
}

template <class Function>
Nodes each(Nodes state, const Function& function) {
  for (Node*& field : state) field = function(field);
  return state;
}

Nodes choose_each(Node* condition, Nodes a, const Nodes& b) {
  for (size_t n = 0; n < a.size(); ++n) a[n] = choose(condition, a[n], b[n]);
  return a;
}

// Cuts the axis into slices and combines those, so that neighbouring lanes read neighbouring elements.
Nodes shrink(const Nodes& state, int axis, const TracedCombiner& combine) {
  Shape shape = state[0]->type.shape;
  const int64_t extent = shape[axis];
  const int64_t width = shape[axis] = cdiv(extent, kReduceRadix);
  Nodes total;
  for (int64_t start = 0; start < extent; start += width) {
    Node* index = apply(Op::Add, position_along(axis, shape), start);
    const Nodes part = each(state, [&](Node* field) { return gather_along(axis, field, index); });
    if (start == 0) {
      total = part;
    } else if (start + width <= extent) {
      total = combine(total, part);
    } else {
      // Beyond the end, the function is given the total again, and its result is dropped.
      Node* inside = apply(Op::Lt, index, extent);
      total = choose_each(inside, combine(total, choose_each(inside, part, total)), total);
    }
  }
  return each(total, kept);
}

Node* flipped_if(bool reverse, Node* node, int axis) {
  return reverse ? tracer().node_of(flip(tracer().value_of(node), axis, {})) : node;
}

// Bits that, as an unsigned number, are in the order of `x`, with NaN last; and the way back.
class SortKey {
 public:
  SortKey(DType type, bool descending)
      : type_(type == DType::Bool || is_unsigned_integer(type)
                  ? integer_dtype(size_of(working_type(type)), false)
                  : working_type(type)),
        bits_(integer_dtype(size_of(type_), false)),
        sign_(uint64_t{1} << (8 * size_of(type_) - 1)),
        descending_(descending) {}

  Node* encode(Node* x) const {
    x = converted(x, type_);
    Node* bits = reinterpreted(x, bits_);
    if (is_floating(type_)) {
      bits = choose(apply(Op::Ne, x, x), apply(Op::And, bits, sign_ - 1), bits);
      bits = mirrored(bits);
    }
    return apply(Op::Xor, bits, flipped_bits());
  }

  Node* decode(Node* key) const {
    Node* bits = apply(Op::Xor, key, flipped_bits());
    return reinterpreted(is_floating(type_) ? mirrored(bits) : bits, type_);
  }

 private:
  uint64_t flipped_bits() const { return (type_ == bits_ ? 0 : sign_) ^ (descending_ ? ~uint64_t{0} : 0); }

  // Between a float's sign and magnitude, and two's complement.
  Node* mirrored(Node* bits) const {
    Node* is_negative = apply(Op::Ge, bits, sign_);
    return choose(is_negative, apply(Op::Xor, bits, sign_ - 1), bits);
  }

  DType type_;
  DType bits_;
  uint64_t sign_;
  bool descending_;
};

}  // namespace

Value reduce(Op op, DType type, Value tile, std::optional<int64_t> axis, Location where) {
  Tracer& t = Tracer::current(where);
  const DType working = working_type(type);
  Node* input = converted(t.node_of(tile), working);
  Shape shape;
  int64_t axes = (1 << input->type.shape.size()) - 1;
  if (axis) {
    const int position = checked_axis(*axis, input->type.shape.size(), "reduction");
    shape = input->type.shape;
    shape.erase(position);
    axes = 1 << position;
  }
  Node* result = axes == 0 ? input : t.add({Opcode::Reduce, {working, false, shape}, {input}, axes, op});
  return t.value_of(converted(result, type));
}

Values reduce(const Values& state, std::optional<int64_t> axis, const Combine& combine, Location where) {
  Tracer& t = Tracer::current(where);
  Nodes fields = broadcast_together(nodes_of(state), "reduce");
  const int rank = fields[0]->type.shape.size();
  const TracedCombiner combiner(fields, combine, where);
  const int first = axis ? checked_axis(*axis, rank, "reduce") : 0;
  for (int left = axis ? 1 : rank; left > 0; --left) {
    while (fields[0]->type.shape[first] > 1) fields = shrink(fields, first, combiner);
    fields = each(fields, [&](Node* field) {
      return t.node_of(select(t.value_of(field), first, t.value_of(integer(0)), where));
    });
  }
  return values_of(fields);
}

Value find_extreme(Op op, DType type, Value tile, int64_t axis, Location where) {
  Tracer& t = Tracer::current(where);
  // Computed twice, a float might be rounded in two ways, and then not equal its own maximum.
  Node* x = is_floating(type) ? kept(t.node_of(tile)) : t.node_of(tile);
  const Shape shape = x->type.shape;
  const int along = checked_axis(axis, shape.size(), op == Op::Minimum ? "argmin" : "argmax");
  Node* extreme = t.node_of(expand_dims(reduce(op, type, t.value_of(x), along, where), along, where));
  Node* found = apply(Op::Eq, x, extreme);
  if (is_floating(type)) found = apply(Op::Or, found, apply(Op::Ne, x, x));
  Node* position = position_along(along, shape);
  position = choose(found, position, integer(shape[along]));
  const Value first = reduce(Op::Minimum, DType::I32, t.value_of(position), along, where);
  return t.value_of(converted(t.node_of(first), DType::I64));
}

Value scan(Op op, DType type, Value tile, int64_t axis, bool reverse, Location where) {
  const DType working = working_type(type);
  const auto combine = [&](const Values& a, const Values& b) {
    return Values{map(op, working, {a[0], b[0]}, where)};
  };
  const Value totals = scan({map(Op::Cast, working, {tile}, where)}, axis, combine, reverse, where)[0];
  return map(Op::Cast, type, {totals}, where);
}

Values scan(const Values& state, int64_t axis, const Combine& combine, bool reverse, Location where) {
  Tracer& t = Tracer::current(where);
  const Nodes fields = broadcast_together(nodes_of(state), "scan");
  const int along = checked_axis(axis, fields[0]->type.shape.size(), "scan");
  const auto in_order = [&](Node* field) { return flipped_if(reverse, field, along); };
  const TracedCombiner combiner(fields, combine, where);

  Nodes operands = each(fields, in_order);
  operands.insert(operands.end(), combiner.captured.begin(), combiner.captured.end());
  Nodes totals{t.add({Opcode::Scan, fields[0]->type, operands, t.add_scan({along, combiner.function})})};
  for (int n = 1; n < std::ssize(fields); ++n)
    totals.push_back(t.add({Opcode::Field, fields[n]->type, {totals[0]}, n}));
  return values_of(each(totals, in_order));
}

// The back ends sort one kind of tile, and this turns any other into that.
Value sort(Value tile, int64_t axis, bool descending, Location where) {
  Tracer& t = Tracer::current(where);
  const ir::Type type = t.node_of(tile)->type;
  const int along = checked_axis(axis, type.shape.size(), "sort");
  const int64_t extent = type.shape[along];
  if (extent == 1) return tile;
  const int last = type.shape.size() - 1;
  Shape order;
  for (int n = 0; n <= last; ++n) order.push_back(n == along ? last : n == last ? along : n);
  const auto swap_axes = [&](Value value) { return along == last ? value : permute(value, order, where); };

  const SortKey key(type.element, descending);
  Node* keys = key.encode(t.node_of(swap_axes(tile)));
  Shape padded = keys->type.shape;
  padded[last] = next_power_of_two(extent);
  // The padding is 0, and so ends up in front.
  if (padded[last] > extent) keys = gather_along(last, keys, position_along(last, padded));
  Value sorted = t.value_of(t.add({Opcode::Sort, keys->type, {keys}}));
  if (padded[last] > extent) sorted = slice(sorted, last, padded[last] - extent, padded[last], 1, where);
  return swap_axes(t.value_of(converted(key.decode(t.node_of(sorted)), type.element)));
}

Value histogram(Value tile, int64_t bins, Value mask, std::optional<int64_t> axis, Location where) {
  Tracer& t = Tracer::current(where);
  if (bins < 1) t.reject("histogram: there are {} bins, but must be at least 1", bins);
  Node* bin = converted(t.node_of(tile), DType::I64);
  Shape shape{bins};
  Nodes indices{bin};
  if (axis) {
    shape = bin->type.shape;
    const int along = checked_axis(*axis, shape.size(), "histogram");
    indices = positions(shape);
    indices[along] = bin;
    shape[along] = bins;
  }
  Node* counted = stretched(t.node_of(mask), bin->type.shape, "histogram's mask");
  counted = apply(Op::And, counted, apply(Op::Ge, bin, 0));
  counted = apply(Op::And, counted, apply(Op::Lt, bin, bins));

  const Nodes all = positions(shape);
  Node* counts = t.node_of(scratch(DType::I32, shape.product(), where));
  const auto cells = [&](const Nodes& at) {
    return t.value_of(offset_node(counts, row_major_offset(at, shape)));
  };
  const Value one = constant(DType::Bool, 1, where);
  atomic(Op::Add, cells(indices), one, t.value_of(counted), MemoryOrder::Relaxed, where);
  return load(cells(all), one, one, where);
}

}  // namespace tilewright::detail::trace
