#include "kernels/messages/block_kernels.hpp"

#include "kernels/edges/blocks.hpp"
#include "kernels/messages/accumulators.hpp"
#include "kernels/primitives/sum_rows.hpp"

namespace tilewright::detail::message {
namespace {

using Number = tl::Scalar<int64_t>;

// Both kernels take the Blocks, the first row, the span and the row_ptr.
constexpr int kFirstOwnParameter = std::tuple_size_v<decltype(std::declval<Blocks>().fields())> + 3;

bool keeps_state(const Step& step) {
  return step.has_dots || !step.totals.empty() || !step.aggregates.empty();
}

Value row_of(Value tile, const Number& row) {
  if (trace::shape_of(tile, {})[0] == 1) return tile;
  return trace::expand_dims(trace::select(tile, 0, row.lower({}), {}), 0, {});
}

class Totals {
 public:
  explicit Totals(const Evaluator& evaluator) : totals_(evaluator.step().totals), real_(evaluator.real()) {
    for (const Expr x : totals_) {
      const Value zeros =
          trace::broadcast_to(number_tile(real_, 0), evaluator.step().slicing.shape_of(x), x->where);
      variables_.push_back(trace::declare(zeros, real_, x->where));
    }
  }

  void take(Evaluator& rows) const {
    for (size_t n = 0; n < totals_.size(); ++n) {
      const Expr x = totals_[n];
      const auto sum_of_rows = [&] {
        return trace::reduce(Op::Add, real_, where_rows(rows.site_of(x->over).mask, rows(x[0]), 0, real_), 0,
                             x->where);
      };
      for (const Expr operand : x->operands) rows(operand);
      const Value old = trace::read(variables_[n], x->where);
      trace::write(variables_[n],
                   x->kind == Kind::Outer ? rows.add_outer(x, old)
                                          : trace::map(Op::Add, real_, {old, sum_of_rows()}, x->where),
                   x->where);
    }
  }

  void store(const Evaluator& evaluator, const Number& program) const {
    const Site own{{tl::full<int64_t>(1, program)}, tl::full<bool>(1, true)};
    for (size_t n = 0; n < totals_.size(); ++n)
      evaluator.store(totals_[n], trace::read(variables_[n], {}), own);
  }

 private:
  const Exprs& totals_;
  DType real_;
  Values variables_;
};

class SegmentedReduction {
 public:
  SegmentedReduction(const Evaluator& shared, const Blocks& blocks, const Indices& row_ptr,
                     const Number& program, const Number& begin, const Number& end)
      : groups_(*blocks.index_of(side_of(shared.step().end))),
        row_ptr_(row_ptr),
        own_row_(blocks.nodes_at(side_of(shared.step().end)) + program),
        begin_(begin),
        end_(end),
        lane_(shared, 1, shared.real()) {}

  // An edge with a bad end adds its message too, since the result will be poisoned.
  void take(Evaluator& edges, const Number& first, int rows) {
    auto position = first + tl::arange(0, rows);
    auto exists = position < end_;
    auto group = tl::load(groups_.at(position), exists);
    // For each edge: where in this block its group stops, and where its state then goes.
    const auto kept = [](const tl::Tile<int64_t, 1>& tile) {
      return tl::Tile<int64_t, 1>(trace::keep(tile.lower({}), {}));
    };
    const tl::Tile stops = kept(tl::minimum(tl::load(row_ptr_.at(group + 1), exists), end_) - first);
    const tl::Tile places = kept(tl::where(tl::load(row_ptr_.at(group), exists) < begin_, own_row_, group));
    std::map<Expr, Value> messages;
    for (const Expr x : lane_.terms())
      messages[x] = x->place == Place::Shared ? edges(x) : trace::keep(edges(x), x->where);

    tl::Var next = Number(0);
    tl::while_([&] { return next < tl::minimum(end_ - first, rows); },
               [&] {
                 const Number stop = tl::select(stops, 0, next.get());
                 const Number place = tl::select(places, 0, next.get());
                 for (auto n : tl::range(next.get(), tl::minimum(stop, rows)))
                   lane_.take(lane_.element([&](Expr x) { return row_of(messages.at(x), n); },
                                            tl::full<bool>(1, true).lower({})));
                 tl::if_(stop <= rows, [&] {
                   lane_.store(lane_.state(), {{tl::full<int64_t>(1, place)}, tl::full<bool>(1, true)});
                   lane_.clear();
                 });
                 next = stop;
               });
  }

 private:
  const Indices& groups_;
  const Indices& row_ptr_;
  Number own_row_;  // of the states
  Number begin_;
  Number end_;
  Accumulators lane_;
};

void trace_blocks(const Step& step, bool allows_tf32, const Blocks& blocks, const Number& start,
                  const Number& span, const std::optional<Indices>& row_ptr) {
  Evaluator shared(step, kFirstOwnParameter, allows_tf32);
  shared.hoist(step.row_work(), Place::Shared);
  const Number first_row = step.fills || !step.chunked.empty() ? start : Number(0);
  const Number program = first_row / span + tl::program_id(0);
  const Number begin = first_row + tl::program_id(0) * (keeps_state(step) ? span : Number(int{blocks.EDGES}));
  const Number end = tl::minimum(begin + span, blocks.edges);
  const Totals totals(shared);
  std::optional<SegmentedReduction> segments;
  if (row_ptr) segments.emplace(shared, blocks, *row_ptr, program, begin, end);

  const auto take_block = [&](const Number& first) {
    auto position = first + tl::arange(0, blocks.EDGES);
    const EdgeTile tile = blocks.edges_at(position);
    Evaluator rows = step.rows == Place::Edge
                         ? shared.on_edges(tile, Site({position - first_row}, position < blocks.edges))
                         : shared.on_nodes(step.rows, {tile.edge, tile.present}, false);
    for (const Expr x : step.row_stores) rows.store(x);
    totals.take(rows);
    if (segments) segments->take(rows, first, blocks.EDGES);
  };
  if (!keeps_state(step)) return take_block(begin);
  for (auto first : tl::range(begin, end, blocks.EDGES)) take_block(first);
  totals.store(shared, program);
}

void trace_epilogue(const Step& step, const Blocks& blocks, const Number& span, const Indices& row_ptr) {
  const Evaluator shared(step, kFirstOwnParameter, false);
  const EdgeTile nodes = blocks.own_edges();
  const tl::Tile begin = tl::load(row_ptr.at(nodes.edge.number), nodes.present);
  const tl::Tile size = tl::load(row_ptr.at(nodes.edge.number + 1), nodes.present) - begin;
  const tl::Tile first = begin / span;
  const tl::Tile further = tl::where(size > 0, (begin + size - 1) / span - first, 0);
  Accumulators lanes(shared, blocks.EDGES, shared.real());
  lanes.assign(lanes.load({nodes.edge, size > 0}));
  for (auto n : tl::range(1, tl::max(further, 0) + 1))
    lanes.take(lanes.load({{blocks.edges + first + n}, n <= further}));
  Evaluator epilogue = shared.on_nodes(step.end, {nodes.edge, nodes.present}, false);
  lanes.finish(epilogue, lanes.state(), size.lower({}));
  for (const Expr x : step.node_stores) epilogue.store(x);
}

}  // namespace

BlockKernels::BlockKernels(const Step& step, const std::string& name, bool allows_tf32)
    : step_(step),
      width_(widest_row(step)),
      kernel_(step_kernel(
          erase_kernel(name, spread([&step, allows_tf32](const Blocks& blocks, Number start, Number span,
                                                         std::optional<Indices> row_ptr) {
                         trace_blocks(step, allows_tf32, blocks, start, span, row_ptr);
                       })),
          step)),
      epilogue_(step_kernel(
          erase_kernel(name + "_epilogue",
                       spread([&step](const Blocks& blocks, Number /*start*/, Number span, Indices row_ptr) {
                         trace_epilogue(step, blocks, span, row_ptr);
                       })),
          step)) {}

bool BlockKernels::loops() const { return keeps_state(step_); }

BlockKernels::Launches::Launches(const BlockKernels& kernels, Execution& run, tuning::BlockTiling tile,
                                 int64_t span)
    : kernels_(kernels), run_(run), tile_(tile), span_(span) {
  const Step& step = kernels.step_;
  const int64_t programs = cdiv(run.count(step.rows), span);
  for (const Expr x : step.totals) partial_totals_.push_back(run.call.empty(x->type, {programs, x->width()}));
  if (!step.aggregates.empty()) {
    states_ = run.call.empty(step.aggregates[0]->type,
                             {run.count(step.end) + programs, Accumulators::state_width(step)});
    row_ptr_ = run.edges[side_of(step.end)].csr->row_ptr;
  }
  arguments_ = run.arguments(step, states_, partial_totals_);
}

void BlockKernels::Launches::take(int64_t start, int64_t stop) const {
  const Step& step = kernels_.step_;
  const bool takes_all = step.rows == Place::Edge && !is_end(step.end) && stop == run_.edges.count;
  EdgeSet rows = step.rows != Place::Edge ? EdgeSet::loops(stop)
                 : is_end(step.end)       ? in_csr_order(run_.edges, side_of(step.end))
                                          : run_.edges;
  rows.count = stop;
  launch_over_blocks(run_.call, kernels_.kernel_.with({.warps = tile_.warps, .stages = 1}),
                     takes_all ? run_.edges : rows, blocks_of(tile_.rows),
                     {cdiv(stop - start, span_), step.slicing.count}, start, span_, row_ptr_, arguments_);
}

void BlockKernels::Launches::finish() const {
  const Step& step = kernels_.step_;
  for (size_t n = 0; n < partial_totals_.size(); ++n)
    sum_rows(run_.call, partial_totals_[n], run_.allocate(step.totals[n]));
  if (!states_) return;
  EdgeSet nodes = EdgeSet::loops(run_.count(step.end));
  const tuning::BlockTiling tile = tuning::tile_message_rows(run_.call.target(), kernels_.width_);
  launch_on_blocks(run_.call, kernels_.epilogue_.with({.warps = tile.warps}), nodes, blocks_of(tile.rows),
                   step.slicing.count, 1, 0, span_, row_ptr_, arguments_);
}

}  // namespace tilewright::detail::message
