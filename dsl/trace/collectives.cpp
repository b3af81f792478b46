// Operations along an axis. Only the built-in reductions and scans are nodes of their own: the others are
// written here in terms of Gather, so every back end has them, for any extent.
#include <algorithm>

#include "dsl/trace/nodes.hpp"

namespace tilewright::detail::trace {
namespace {

// How many values one step combines. Each step costs a trip through storage, and on a GPU a barrier.
constexpr int64_t kReduceRadix = 8;
constexpr int kScanRadixBits = 2;

// Nothing is combined in fewer than 32 bits, so a sum of 16-bit floats is rounded once.
DType working_type(DType type) {
  return size_of(type) >= 4 ? type : is_floating(type) ? DType::F32 : DType::I32;
}

int bits_to_count(int64_t extent) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(extent - 1)));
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

// `body` gets the counter.
template <class Body>
void repeat(Node* count, const Body& body) {
  Tracer& t = tracer();
  body(t.node_of(begin_for(t.value_of(integer(0)), t.value_of(count), t.value_of(integer(1)), {})));
  end_region();
}

// A state of several tiles, in variables.
class Variables {
 public:
  explicit Variables(const Nodes& initial)
      : variables_(each(initial, [](Node* field) {
          return tracer().add({Opcode::Variable, field->type, {field}});
        })) {}

  Nodes read() const {
    return each(variables_, [](Node* variable) {
      return tracer().add({Opcode::Read, variable->type, {variable}});
    });
  }

  void write(const Nodes& state) const {
    for (size_t n = 0; n < state.size(); ++n)
      tracer().add({Opcode::Write, state[n]->type, {variables_[n], state[n]}});
  }

 private:
  Nodes variables_;
};

class Combiner {
 public:
  Combiner(const Combine& combine, Location where) : combine_(combine), where_(where) {}

  Nodes operator()(const Nodes& earlier, const Nodes& later) const {
    Nodes result = nodes_of(combine_(values_of(earlier), values_of(later)));
    Tracer::current(where_);
    for (size_t n = 0; n < result.size(); ++n) {
      const ir::Type& type = later[n]->type;
      result[n] = stretched(converted(result[n], type.element), type.shape, "the combining function");
    }
    return result;
  }

  // Where `other` is not `valid` the result is `own`, and the user's function sees that in its place.
  Nodes with(Node* valid, const Nodes& other, const Nodes& own) const {
    return choose_each(valid, (*this)(choose_each(valid, other, own), own), own);
  }

 private:
  const Combine& combine_;
  Location where_;
};

// Cuts the axis into slices and combines those, so that neighbouring lanes read neighbouring elements.
Nodes shrink(const Nodes& state, int axis, const Combiner& combine) {
  Shape shape = state[0]->type.shape;
  const int64_t extent = shape[axis];
  const int64_t width = shape[axis] = cdiv(extent, kReduceRadix);
  Nodes total;
  for (int64_t start = 0; start < extent; start += width) {
    Node* index = apply(Op::Add, position_along(axis, shape), start);
    const Nodes part = each(state, [&](Node* field) { return gather_along(axis, field, index); });
    if (start == 0) {
      total = part;
    } else {
      total = start + width <= extent ? combine(total, part)
                                      : combine.with(apply(Op::Lt, index, extent), part, total);
    }
  }
  return each(total, kept);
}

Node* flipped_if(bool reverse, Node* node, int axis) {
  return reverse ? tracer().node_of(flip(tracer().value_of(node), axis, {})) : node;
}

// NaN counts as the largest.
Node* is_less(Node* a, Node* b) {
  Node* less = apply(Op::Lt, a, b);
  if (!is_floating(a->type.element)) return less;
  Node* a_is_number = apply(Op::Eq, a, a);
  return apply(Op::Or, less, apply(Op::And, a_is_number, apply(Op::Ne, b, b)));
}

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
  const int first = axis ? checked_axis(*axis, rank, "reduce") : 0;
  for (int left = axis ? 1 : rank; left > 0; --left) {
    while (fields[0]->type.shape[first] > 1) fields = shrink(fields, first, {combine, where});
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
  Tracer& t = Tracer::current(where);
  Node* input = converted(t.node_of(tile), working_type(type));
  const int along = checked_axis(axis, input->type.shape.size(), "scan");
  Node* result = t.add({Opcode::Scan, input->type, {flipped_if(reverse, input, along)}, along, op});
  return t.value_of(converted(flipped_if(reverse, result, along), type));
}

// Hillis and Steele's scan. It keeps the order of the operands, and needs no identity.
Values scan(const Values& state, int64_t axis, const Combine& combine, bool reverse, Location where) {
  Tracer::current(where);
  const Nodes fields = broadcast_together(nodes_of(state), "associative_scan");
  const Shape shape = fields[0]->type.shape;
  const int along = checked_axis(axis, shape.size(), "associative_scan");
  const auto in_order = [&](Node* field) { return flipped_if(reverse, field, along); };

  const Variables totals(each(fields, in_order));
  repeat(integer(cdiv(bits_to_count(shape[along]), kScanRadixBits)), [&](Node* step) {
    Node* distance = apply(Op::Shl, integer(1), apply(Op::Mul, step, kScanRadixBits));
    distance = apply(Op::And, distance, kMaxTileElements - 1);  // changes nothing, but shows its range
    const Nodes before = totals.read();
    Nodes after = before;
    for (int n = 1; n < std::min<int64_t>(1 << kScanRadixBits, shape[along]); ++n) {
      Node* back = apply(Op::Mul, distance, n);
      Node* index = apply(Op::Sub, position_along(along, shape), back);
      const Nodes earlier = each(before, [&](Node* field) { return gather_along(along, field, index); });
      after = Combiner(combine, where).with(apply(Op::Ge, index, 0), earlier, after);
    }
    totals.write(after);
  });
  return values_of(each(totals.read(), in_order));
}

// A bitonic network in which every comparator points the same way. So the elements that a power of two would
// add could only stay where they are, and their comparators are left out.
Value sort(Value tile, int64_t axis, bool descending, Location where) {
  Tracer& t = Tracer::current(where);
  const Shape shape = t.node_of(tile)->type.shape;
  const int along = checked_axis(axis, shape.size(), "sort");
  Node* position = position_along(along, shape);

  const Variables keys({t.node_of(tile)});
  repeat(integer(bits_to_count(shape[along])), [&](Node* stage) {
    repeat(apply(Op::Add, stage, 1), [&](Node* step) {
      Node* half = apply(Op::Shl, integer(1), apply(Op::Sub, stage, step));
      // A stage starts by comparing each block with its mirror image.
      Node* mirror = apply(Op::Sub, apply(Op::Mul, half, 2), 1);
      Node* bits = choose(apply(Op::Eq, step, 0), mirror, half);
      Node* partner = apply(Op::Xor, position, apply(Op::And, bits, kMaxTileElements - 1));

      Node* own = keys.read()[0];
      Node* other = gather_along(along, own, partner);
      Node* wants_less = apply(descending ? Op::Gt : Op::Lt, position, partner);
      Node* if_less = is_less(other, own);
      Node* swaps = choose(wants_less, if_less, is_less(own, other));
      keys.write({choose(apply(Op::And, swaps, apply(Op::Lt, partner, shape[along])), other, own)});
    });
  });
  return t.value_of(keys.read()[0]);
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
