#include "kernels/messages/accumulators.hpp"

#include <algorithm>

namespace tilewright::detail::message {
namespace {

double identity_of(Op op) {
  return op == Op::Add ? 0 : op == Op::Mul ? 1 : op == Op::Minimum ? kInfinity<double> : -kInfinity<double>;
}

bool is_extreme(Op op) { return op == Op::Minimum || op == Op::Maximum; }

// What scores are measured from. It is finite where there were none yet.
Value origin_of(Value peak, DType real) {
  const double lowest =
      real == DType::F64 ? std::numeric_limits<double>::lowest() : std::numeric_limits<float>::lowest();
  return trace::map(Op::Maximum, real, {peak, number_tile(real, lowest)}, {});
}

}  // namespace

size_t Accumulators::find(const std::vector<Field>& fields, Expr term, Op op) {
  return std::ranges::find_if(
             fields,
             [&](const Field& field) { return !field.weighted && field.term == term && field.op == op; }) -
         fields.begin();
}

std::vector<Accumulators::Field> Accumulators::fields_of(const Step& step) {
  constexpr int64_t kAlignment = 4;  // floats in a wide access
  std::vector<Field> fields;
  const auto plain = [&](Expr term, Op op) {
    const size_t position = find(fields, term, op);
    if (position == fields.size()) fields.push_back({term, term, op});
    return position;
  };
  for (const Expr x : step.aggregates) {
    if (x->kind == Kind::Aggregate) {
      plain(without_reshapes(x[0]), x->op);
    } else {
      const size_t peak = plain(without_reshapes(x[1]), x->op);
      fields.push_back({x[0], x, Op::Add, x, peak});
    }
  }
  for (size_t n = 1; n < fields.size(); ++n)
    fields[n].column = fields[n - 1].column + cdiv(fields[n - 1].model->width(), kAlignment) * kAlignment;
  return fields;
}

int64_t Accumulators::state_width(const Step& step) {
  const Field last = fields_of(step).back();
  return cdiv(last.column + last.model->width(), 4) * 4;
}

Accumulators::Accumulators(const Evaluator& evaluator, int lanes, DType sums)
    : evaluator_(evaluator), real_(evaluator.real()), sums_(sums), fields_(fields_of(evaluator.step())) {
  for (const Field& field : fields_) {
    const Shape shape = with_rows(lanes, evaluator.step().slicing.shape_of(field.model));
    const Location where = field.model->where;
    variables_.push_back(trace::declare(
        trace::broadcast_to(number_tile(real_, identity_of(field.op)), shape, where), type_of(field), where));
  }
}

ExprSet Accumulators::terms() const {
  ExprSet all;
  for (const Field& field : fields_) all.insert(field.term);
  return all;
}

Values Accumulators::element(const std::function<Value(Expr)>& evaluate, Value present) const {
  Values terms;
  for (const Field& field : fields_)
    terms.push_back(where_rows(present, with_rank(evaluate(field.term), field.model->shape.size()),
                               identity_of(field.op), real_));
  return terms;
}

Values Accumulators::load(const Site& site) const {
  Values state;
  for (const Field& field : fields_)
    state.push_back(evaluator_.load_state(field.model, field.column, site, identity_of(field.op)));
  return state;
}

void Accumulators::store(const Values& state, const Site& site) const {
  for (size_t n = 0; n < fields_.size(); ++n)
    evaluator_.store_state(fields_[n].model, fields_[n].column, state[n], site);
}

Value Accumulators::aligned(const Field& field, Value tile) const {
  const Shape features = evaluator_.step().slicing.shape_of(field.weighted[1]);
  return with_rank(trace::reshape(tile, with_rows(-1, features), {}), field.model->shape.size());
}

void Accumulators::take(const Values& element) {
  const Values old = state();
  const auto on_peaks = [&](Op op, std::initializer_list<Value> operands) {
    return trace::map(op, real_, operands, {});
  };
  const auto on_sums = [&](Op op, std::initializer_list<Value> operands) {
    return trace::map(op, sums_, operands, {});
  };
  const Value zero = number_tile(real_, 0);
  const Value one = number_tile(real_, 1);
  for (size_t n = 0; n < fields_.size(); ++n) {
    const Field& field = fields_[n];
    if (!field.weighted) continue;
    const Value peak = old[field.peak];
    const Value score = element[field.peak];
    Value sum;
    if (field.weighted->kind == Kind::SoftmaxSum) {
      // One of the two weights is 1, so one exponential serves.
      const Value lead = on_peaks(Op::Sub, {score, origin_of(peak, real_)});
      const Value rises = on_peaks(Op::Gt, {lead, zero});
      const Value lesser = on_peaks(Op::Exp, {on_peaks(Op::Neg, {on_peaks(Op::Abs, {lead})})});
      sum = on_sums(
          Op::Add,
          {on_sums(Op::Mul, {old[n], aligned(field, on_peaks(Op::Where, {rises, lesser, one}))}),
           on_sums(Op::Mul, {element[n], aligned(field, on_peaks(Op::Where, {rises, one, lesser}))})});
    } else {
      const Op holds = field.weighted->op == Op::Maximum ? Op::Ge : Op::Le;
      sum = on_sums(Op::Add,
                    {on_sums(Op::Where, {aligned(field, on_peaks(holds, {peak, score})), old[n], zero}),
                     on_sums(Op::Where, {aligned(field, on_peaks(holds, {score, peak})), element[n], zero})});
    }
    trace::write(variables_[n], sum, field.model->where);
  }
  for (size_t n = 0; n < fields_.size(); ++n) {
    const Field& field = fields_[n];
    if (!field.weighted)
      trace::write(variables_[n], trace::map(field.op, type_of(field), {old[n], element[n]}, {}),
                   field.model->where);
  }
}

void Accumulators::assign(const Values& state) {
  for (size_t n = 0; n < fields_.size(); ++n) trace::write(variables_[n], state[n], {});
}

void Accumulators::clear(Value lanes) {
  const Value others = trace::map(Op::Not, DType::Bool, {lanes}, {});
  for (size_t n = 0; n < fields_.size(); ++n) {
    const Value old = trace::read(variables_[n], {});
    trace::write(variables_[n], where_rows(others, old, identity_of(fields_[n].op), type_of(fields_[n])), {});
  }
}

Values Accumulators::state() const {
  Values tiles;
  for (const Value variable : variables_) tiles.push_back(trace::read(variable, {}));
  return tiles;
}

Values Accumulators::combined() const {
  const Values lanes = state();
  Values totals;
  for (size_t n = 0; n < fields_.size(); ++n) {
    const Field& field = fields_[n];
    Value terms = lanes[n];
    if (field.weighted && field.weighted->kind == Kind::SoftmaxSum) {
      const Value lead =
          trace::map(Op::Sub, real_, {lanes[field.peak], origin_of(totals[field.peak], real_)}, {});
      terms = trace::map(Op::Mul, sums_, {terms, aligned(field, trace::map(Op::Exp, real_, {lead}, {}))}, {});
    } else if (field.weighted) {
      const Value wins = trace::map(Op::Eq, real_, {lanes[field.peak], totals[field.peak]}, {});
      terms = trace::map(Op::Where, sums_, {aligned(field, wins), terms, number_tile(sums_, 0)}, {});
    }
    const Combine multiply = [&](const Values& a, const Values& b) {
      return Values{trace::map(Op::Mul, real_, {a[0], b[0]}, {})};
    };
    const Value total = field.op == Op::Mul ? trace::reduce({terms}, 0, multiply, {})[0]
                                            : trace::reduce(field.op, type_of(field), terms, 0, {});
    totals.push_back(trace::expand_dims(total, 0, {}));
  }
  return totals;
}

void Accumulators::finish(Evaluator& epilogue, const Values& state, Value sizes) const {
  const Value has_edges = trace::map(Op::Gt, DType::I64, {sizes, trace::constant(DType::I64, 0, {})}, {});
  for (const Expr x : evaluator_.step().aggregates) {
    if (x->kind == Kind::Aggregate) {
      const Value total = state[find(fields_, without_reshapes(x[0]), x->op)];
      epilogue.bind(x, trace::reshape(is_extreme(x->op) ? where_rows(has_edges, total, 0, real_) : total,
                                      with_rows(-1, evaluator_.step().slicing.shape_of(x)), {}));
      continue;
    }
    const size_t n = std::ranges::find(fields_, x, &Field::weighted) - fields_.begin();
    Value total = state[n];
    if (x->kind == Kind::SoftmaxSum) {
      const Value overflows =
          trace::map(Op::Eq, real_, {state[fields_[n].peak], number_tile(real_, kInfinity<double>)}, {});
      total = trace::map(Op::Where, real_,
                         {aligned(fields_[n], overflows), number_tile(real_, kPoison<double>), total}, {});
    }
    epilogue.bind(x, total);
  }
}

}  // namespace tilewright::detail::message
