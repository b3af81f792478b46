#include "tests/support/random_kernel.hpp"

#include <cmath>
#include <random>

#include "tests/support/devices.hpp"

namespace tilewright::testing {
namespace {

using detail::Op;
using detail::Value;
namespace trace = detail::trace;

// The kernel's parameters: an input, an output and a sum of each type, then two scalars.
constexpr int kTypes = 15;
constexpr int kInputs = 0;
constexpr int kOutputs = kTypes;
constexpr int kSums = 2 * kTypes;
constexpr int kLimit = 3 * kTypes;
constexpr int kStride = kLimit + 1;

constexpr int kPrograms = 3;
constexpr int kInputSize = 1 << 13;
constexpr int kOutputShare = 1 << 14;  // of each program
constexpr int kSumSize = 1 << 12;
constexpr detail::Location kNowhere;

struct Typed {
  Value value;
  DType type;
};

// Traces through the untyped core, since its types are chosen at run time.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {
    constexpr std::array kExtents{1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 32, 33, 64, 100, 128, 200};
    for (int rank = 1 + below(4); rank > 0; --rank) {
      const int extent = pick(kExtents);
      shape_.push_back(shape_.product() * extent <= 1024 ? extent : 1 + below(3));
    }
    if (shape_.product() > 1024) shape_ = {shape_[0], 3};
    for (int axis = 0; axis < shape_.size(); ++axis) pool_.push_back(index(axis));
    for (int n = 0; n < kTypes; ++n) {
      constexpr std::array kUpdates{Op::Add, Op::Add, Op::Add, Op::Minimum, Op::Maximum, Op::Or, Op::Xor};
      updates_[n] = kUpdates[below(is_floating(static_cast<DType>(n)) ? 5 : 7)];
    }
    pool_.push_back(program());
    pool_.push_back(parameter(kLimit));
  }

  void generate() {
    for (int n = 0; n < 3; ++n) pool_.push_back(load());
    statements(22, 0);
    for (int n = 0; n < 4; ++n) store(pool_[pool_.size() - 1 - n]);
  }

 private:
  int below(int64_t count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }

  template <class Range>
  typename Range::value_type pick(const Range& range) {
    return range[below(std::ssize(range))];
  }

  DType any_type() { return static_cast<DType>(below(kTypes)); }
  static Typed integer(int64_t value) { return {trace::constant(DType::I64, value, kNowhere), DType::I64}; }
  static Typed program() { return {trace::program_id(0, kNowhere), DType::I64}; }
  static Typed parameter(int position) { return {trace::parameter(position), DType::I64}; }
  static Typed cast(Typed x, DType type) { return {trace::map(Op::Cast, type, {x.value}, kNowhere), type}; }
  static Shape shape_of(Typed x) { return trace::shape_of(x.value, kNowhere); }
  Typed whole(Typed x) const { return {trace::broadcast_to(x.value, shape_, kNowhere), x.type}; }

  static Typed apply(Op op, Typed a, Typed b) {
    const DType type = detail::operand_type(op, {a.type}, {b.type});
    const Value value = info(op).arity == 1 ? trace::map(op, type, {a.value}, kNowhere)
                                            : trace::map(op, type, {a.value, b.value}, kNowhere);
    return {value, result_type(op, type)};
  }

  static Typed apply(Op op, Typed a, int64_t b) { return apply(op, a, integer(b)); }

  static Value pointer(int first, DType type, Typed offset) {
    return trace::offset(trace::parameter(first + static_cast<int>(type)), offset.value, false, kNowhere);
  }

  Typed index(int axis) const {
    Value value = trace::arange(0, shape_[axis], kNowhere);
    for (int after = axis + 1; after < shape_.size(); ++after)
      value = trace::expand_dims(value, -1, kNowhere);
    return {value, DType::I64};
  }

  // Recent values are likelier, which makes long chains.
  Typed value() {
    return one_in(2) ? pick(pool_) : pool_[pool_.size() - 1 - below(std::min<int64_t>(4, std::ssize(pool_)))];
  }

  // From 0 to `bound` - 1.
  Typed small(int bound) { return apply(Op::Mod, apply(Op::And, cast(value(), DType::I64), 0xffff), bound); }

  Typed flat() {
    const int axis = below(shape_.size());
    return apply(Op::Add, apply(Op::Mul, program(), shape_[axis]), index(axis));
  }

  Typed mask() {
    switch (below(6)) {
      case 0: return cast(integer(1), DType::Bool);
      case 1: {
        const Typed a = value();
        return apply(Op::Lt, a, value());
      }
      case 2: {
        const Typed a = mask();
        return apply(Op::And, a, mask());
      }
      default: {
        const Typed position = one_in(2) ? flat() : index(below(shape_.size()));
        const Typed limit = one_in(2) ? parameter(kLimit) : one_in(2) ? small(40) : integer(below(20));
        return apply(pick(std::array{Op::Lt, Op::Lt, Op::Lt, Op::Le, Op::Gt, Op::Ge}), position, limit);
      }
    }
  }

  // Rows reached through an index, a split flat index, or strides; below 4096.
  Typed offset() {
    Typed sum = integer(one_in(2) ? 0 : below(9));
    if (one_in(4)) {
      const Typed x = flat();
      const int width = pick(std::array{2, 3, 4, 8, 12});
      const Typed row = apply(Op::Div, x, width);
      const Typed loaded = load_at(kInputs, DType::U8, row, mask(), integer(0));
      return apply(Op::Add, apply(Op::Mul, cast(loaded, DType::I64), width), apply(Op::Mod, x, width));
    }
    const int contiguous = one_in(4) ? below(shape_.size()) : shape_.size() - 1;
    for (int axis = 0; axis < shape_.size(); ++axis) {
      if (one_in(6)) continue;
      Typed term = index(axis);
      if (axis != contiguous || one_in(6)) {
        if (one_in(2))
          term =
              cast(load_at(kInputs, DType::U8, term, cast(integer(1), DType::Bool), integer(0)), DType::I64);
        term = apply(Op::Mul, apply(Op::Mod, term, 64),
                     one_in(2) ? parameter(kStride) : integer(pick(std::array{1, 3, 8, 16})));
      }
      sum = apply(Op::Add, sum, term);
    }
    return one_in(8) ? apply(Op::Add, sum, small(30)) : sum;
  }

  static Typed load_at(int first, DType type, Typed offset, Typed mask, Typed other) {
    return {trace::load(pointer(first, type, offset), mask.value, other.value, kNowhere), type};
  }

  Typed load() {
    const DType type = one_in(3) ? DType::F32 : any_type();
    const Typed at = offset();
    const Typed active = mask();
    return load_at(kInputs, type, at, active, one_in(4) ? value() : integer(below(2)));
  }

  // A place of its own for each lane, in the order of the axes or the reverse.
  Typed lane_offsets(int start, bool transposed) const {
    Typed sum = apply(Op::Add, apply(Op::Mul, program(), kOutputShare), start);
    int64_t stride = 1;
    for (int n = 0; n < shape_.size(); ++n) {
      const int axis = transposed ? n : shape_.size() - 1 - n;
      sum = apply(Op::Add, sum, apply(Op::Mul, index(axis), stride));
      stride *= shape_[axis];
    }
    return sum;
  }

  // Sometimes reads back what other lanes hold, before the store and after it.
  void store(Typed x) {
    const DType type = one_in(4) ? any_type() : x.type;
    int& used = used_[static_cast<int>(type)];
    if (used > kOutputShare - 1100) return;
    const int start = used + (one_in(2) ? 0 : below(5));
    used += 1040;
    const bool transposed = one_in(4);
    const Typed all = cast(integer(1), DType::Bool);
    const auto read_back = [&] {
      pool_.push_back(load_at(kOutputs, type, lane_offsets(start, !transposed), all, integer(0)));
    };
    if (one_in(6)) read_back();
    trace::store(pointer(kOutputs, type, lane_offsets(start, transposed)), x.value, mask().value, kNowhere);
    if (one_in(3)) read_back();
  }

  // Each buffer has one operation, so its result does not depend on the order.
  void atomic() {
    const DType type = pick(std::array{DType::F32, DType::F32, DType::F32, DType::F64, DType::I32, DType::I64,
                                       DType::U8, DType::I16});
    const Typed at = offset();
    const Typed amount = apply(Op::Sub, small(7), 2);
    const Typed active = mask();
    trace::atomic(updates_[static_cast<int>(type)], pointer(kSums, type, at), amount.value, active.value,
                  one_in(16) ? lang::acq_rel : lang::relaxed, kNowhere);
  }

  Typed elementwise() {
    const Typed a = value();
    Typed b = one_in(4) ? cast(integer(below(9)), a.type) : value();
    if (one_in(6)) return cast(a, any_type());
    if (one_in(8)) {
      const DType type = detail::operand_type(Op::Where, {a.type}, {b.type});
      return {trace::map(Op::Where, type, {mask().value, a.value, b.value}, kNowhere), type};
    }
    if (one_in(6)) return math(a, b);
    const auto op = static_cast<Op>(below(static_cast<int>(Op::Floor)));
    if (op == Op::MulHigh) {
      const DType type = one_in(2) ? DType::U32 : DType::U64;
      return apply(op, cast(a, type), cast(b, type));
    }
    if (info(op).arity == 1) b = a;
    if (op == Op::Excess || !accepts(op, a.type) || !accepts(op, b.type)) return elementwise();
    const Typed result = apply(op, a, b);
    // Which zero these pick is unspecified.
    if ((op == Op::Minimum || op == Op::Maximum) && is_floating(result.type))
      return apply(Op::Add, result, 0);
    // Keeps signed arithmetic from overflowing, which is unspecified, and a product from fusing with a sum.
    if (result.type == DType::I64 && (op == Op::Mul || op == Op::Shl)) return cast(result, DType::I32);
    return op == Op::Mul && is_floating(result.type)
               ? apply(Op::Maximum, result, cast(integer(-1000), result.type))
               : result;
  }

  // Only what is the same on every device: exact functions, and others whose result is rounded to a whole
  // number.
  Typed math(Typed a, Typed b) {
    const DType type = pick(std::array{DType::F16, DType::BF16, DType::F32, DType::F32, DType::F64});
    const Typed x = cast(a, type);
    switch (below(5)) {
      case 0: return {trace::map(Op::Fma, type, {x.value, b.value, value().value}, kNowhere), type};
      case 1: {
        const Typed bits = cast(a, detail::integer_dtype(size_of(type), one_in(2)));
        return {trace::bitcast(bits.value, type, kNowhere), type};
      }
      case 2: {
        const Typed exponent = cast(small(8), type);
        const Typed power =
            apply(Op::Add, apply(Op::Exp2, exponent, exponent), {detail::lower(0.25F, kNowhere), DType::F32});
        return apply(Op::Floor, power, power);
      }
      case 3:
        return {trace::random(trace::Distribution::Uniform, program().value, cast(a, DType::I64).value,
                              kNowhere)[below(4)],
                DType::F32};
      default:
        return apply(pick(std::array{Op::Floor, Op::Ceil, Op::Trunc, Op::Rint, Op::Round, Op::Sqrt}), x, x);
    }
  }

  // Another tile of the same shape.
  Typed rearrangement() {
    const Typed x = whole(value());
    const int axis = below(shape_.size());
    const int64_t extent = shape_[axis];
    switch (below(6)) {
      case 5: {
        if (extent == 1) return x;
        const Typed totals = reduction(axis);
        const Value zeros =
            trace::slice(whole(cast(integer(0), totals.type)).value, axis, 1, extent, 1, kNowhere);
        return {trace::cat(totals.type, totals.value, zeros, axis, kNowhere), totals.type};
      }
      case 0: return {trace::flip(x.value, axis, kNowhere), x.type};
      case 1: {
        Shape order;
        for (int n = 0; n < shape_.size(); ++n) order.insert(below(n + 1), n);
        return {trace::reshape(trace::permute(x.value, order, kNowhere), shape_, kNowhere), x.type};
      }
      case 2: {
        if (extent == 1) return x;
        const int seam = 1 + below(extent - 1);
        const Value tail = trace::slice(x.value, axis, seam, extent, 1, kNowhere);
        return {trace::cat(x.type, tail, trace::slice(whole(value()).value, axis, 0, seam, 1, kNowhere), axis,
                           kNowhere),
                x.type};
      }
      case 3: {
        const Typed shifted =
            one_in(2) ? small(static_cast<int>(extent) + 2) : apply(Op::Add, index(axis), program());
        return {trace::gather(x.value, whole(apply(Op::Sub, shifted, 1)).value, axis, kNowhere), x.type};
      }
      default:
        return {trace::expand_dims(trace::select(x.value, axis, program().value, kNowhere), axis, kNowhere),
                x.type};
    }
  }

  Typed collective() {
    const Typed x = whole(value());
    const Typed counts = whole(cast(small(9), pick(std::array{DType::F32, DType::I64, DType::U32})));
    const int axis = below(shape_.size());
    const auto restored = [&](Value reduced) { return trace::expand_dims(reduced, axis, kNowhere); };
    const auto add = [&](const detail::Values& a, const detail::Values& b) {
      return detail::Values{trace::map(Op::Add, counts.type, {a[0], b[0]}, kNowhere)};
    };
    switch (below(7)) {
      case 0:
        return {trace::scan(Op::Add, counts.type, counts.value, axis, one_in(3), kNowhere), counts.type};
      case 1: return {trace::scan({counts.value}, axis, add, one_in(3), kNowhere)[0], counts.type};
      case 2: return {restored(trace::reduce({counts.value}, axis, add, kNowhere)[0]), counts.type};
      case 3: return {trace::sort(x.value, axis, one_in(2), kNowhere), x.type};
      case 4:
        return {restored(trace::find_extreme(one_in(2) ? Op::Minimum : Op::Maximum, x.type, x.value, axis,
                                             kNowhere)),
                DType::I64};
      case 5: return {trace::histogram(counts.value, shape_[axis], mask().value, axis, kNowhere), DType::I32};
      default: return through_scratch(x);
    }
  }

  // Stores `x` in one order, and loads it through an index.
  Typed through_scratch(Typed x) {
    const Value start = trace::scratch(x.type, shape_.product(), kNowhere);
    const auto at = [&](Typed offset) { return trace::offset(start, offset.value, false, kNowhere); };
    const Typed own = apply(Op::Sub, lane_offsets(0, one_in(2)), apply(Op::Mul, program(), kOutputShare));
    trace::store(at(own), x.value, mask().value, kNowhere);
    const Typed other = one_in(2) ? own : small(static_cast<int>(shape_.product()));
    return {trace::load(at(other), mask().value, integer(1).value, kNowhere), x.type};
  }

  Typed reduction(std::optional<int64_t> axis) {
    const Op op = pick(std::array{Op::Add, Op::Add, Op::Minimum, Op::Maximum});
    const Typed x =
        whole(op == Op::Add ? cast(small(9), pick(std::array{DType::F32, DType::F64, DType::I64, DType::U32}))
                            : value());
    Typed result{trace::reduce(op, x.type, x.value, axis, kNowhere), x.type};
    if (axis) result.value = trace::expand_dims(result.value, *axis, kNowhere);
    // Which zero a minimum or a maximum picks depends on the order.
    return is_floating(x.type) ? apply(Op::Add, result, 0) : result;
  }

  // A loop or a branch that updates a variable.
  void region(int depth) {
    const Typed first = one_in(3) ? reduction(std::nullopt) : whole(one_in(3) ? flat() : value());
    const Value variable = trace::declare(first.value, first.type, kNowhere);
    const auto read = [&] { return Typed{trace::read(variable, kNowhere), first.type}; };
    const auto condition = [&] { return apply(Op::Lt, reduction(std::nullopt), program()).value; };
    if (one_in(2)) pool_.push_back(read());
    const std::vector<Typed> outer = pool_;
    const auto body = [&](bool in_loop) {
      pool_.push_back(read());
      statements(3, depth + 1);
      const Typed next = one_in(3)                 ? apply(Op::Add, read(), below(9))
                         : shape_of(first).empty() ? reduction(std::nullopt)
                                                   : value();
      trace::write(variable, next.value, kNowhere);
      if (in_loop && one_in(3)) {
        trace::begin_if(condition(), kNowhere);
        one_in(2) ? trace::break_loop(kNowhere) : trace::continue_loop(kNowhere);
        trace::end_region();
      }
      trace::end_region();
      pool_ = outer;
    };
    if (one_in(3)) {
      const Value branch = trace::begin_if(condition(), kNowhere);
      body(false);
      trace::begin_else(branch, kNowhere);
      body(false);
    } else {
      const int step = pick(std::array{1, 2, 4, -1});
      const Typed end = apply(Op::Mul, apply(Op::Add, program(), 1), step);
      pool_.push_back(
          {trace::begin_for(integer(0).value, end.value, integer(step).value, kNowhere), DType::I64});
      body(true);
    }
    pool_.push_back(read());
  }

  void statements(int count, int depth) {
    for (int n = 0; n < count; ++n) {
      const int choice = below(24) - 4;
      if (choice < 0) {
        pool_.push_back(choice < -2 ? rearrangement() : collective());
      } else if (choice < 9) {
        pool_.push_back(elementwise());
      } else if (choice < 12) {
        pool_.push_back(load());
      } else if (choice < 14) {
        pool_.push_back(reduction(below(shape_.size())));
      } else if (choice < 17) {
        store(value());
      } else if (choice < 19 || depth == 2) {
        atomic();
      } else {
        region(depth);
      }
    }
  }

  std::mt19937 random_;
  Shape shape_;
  std::vector<Typed> pool_;  // each broadcasts to shape_
  std::array<int, kTypes> used_{};
  std::array<Op, kTypes> updates_{};
};

std::vector<double> random_inputs(std::mt19937& random, DType type) {
  std::vector<double> values =
      random_integers(random, kInputSize, type == DType::Bool ? 0 : -40, type == DType::Bool ? 1 : 40);
  constexpr std::array kSpecial{
      0.0, -0.0, 1e-7, 70000.0, -3e9, 0.1, HUGE_VAL, -HUGE_VAL, static_cast<double>(NAN)};
  for (size_t n = 0; n < values.size(); ++n) {
    if (is_floating(type))
      values[n] = random() % 40 == 0 ? kSpecial[random() % kSpecial.size()] : values[n] / 4;
    if (type == DType::U8 && n > 0 && random() % 3 != 0) values[n] = values[n - 1];  // runs of one target
  }
  return values;
}

}  // namespace

std::vector<Tensor> run_random_kernel(unsigned seed, Device device) {
  std::mt19937 random(seed);
  std::vector<Tensor> tensors;
  for (const int size : {kInputSize, kPrograms * kOutputShare, kSumSize}) {
    for (int n = 0; n < kTypes; ++n) {
      const auto type = static_cast<DType>(n);
      const Tensor tensor = size == kInputSize
                                ? from_doubles(random_inputs(random, type), type, {size}, device)
                                : Tensor::zeros(type, {size + 4}, device);
      tensors.push_back(
          tensor.slice(0, random() % 4 == 0 ? static_cast<int64_t>(random() % 4) : 0, tensor.size(0)));
    }
  }
  const int limit = static_cast<int>(random() % 60);
  const int stride = std::array{1, 5, 6, 8, 16}[random() % 5];
  const int warps = 1 << random() % 4;

  [&]<class... Types>(detail::TypeList<Types...>) {
    const Kernel kernel{"random",
                        [seed](lang::Ptr<const Types>..., lang::Ptr<Types>..., lang::Ptr<Types>...,
                               lang::Scalar<int64_t>, lang::Scalar<int64_t>) { Generator(seed).generate(); }};
    [&]<size_t... N>(std::index_sequence<N...>) {
      kernel.with({.warps = warps}).launch(device, kPrograms, tensors[N]..., limit, stride);
    }(std::make_index_sequence<kLimit>());
  }(detail::element_types);
  return {tensors.begin() + kOutputs, tensors.end()};
}

}  // namespace tilewright::testing
