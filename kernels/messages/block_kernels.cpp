#include "kernels/messages/block_kernels.hpp"

#include "kernels/edges/blocks.hpp"
#include "kernels/messages/accumulators.hpp"
#include "kernels/primitives/sum_rows.hpp"

namespace tilewright::detail::message {
namespace {

using Number = tl::Scalar<int64_t>;
using Numbers = tl::Tile<int64_t, 1>;

// Both kernels take the Blocks and then the Spans.
struct Spans {
  auto fields() const {
    return std::tuple(start, span, row_ptr, LANES, BATCH, LEAD, loads_early, index_type);
  }

  Number start;
  Number span;
  std::optional<Indices> row_ptr;
  tl::Constexpr<int> LANES;
  tl::Constexpr<int> BATCH;  // the blocks whose edges are looked up together
  tl::Constexpr<int> LEAD;   // how many blocks ahead rows are prefetched, or 0
  tl::Constexpr<bool> loads_early;
  tl::Constexpr<DType> index_type;
};

template <class Struct>
using FieldsOf = decltype(std::declval<Struct>().fields());

constexpr int kFirstOwnParameter = std::tuple_size_v<FieldsOf<Blocks>> + std::tuple_size_v<FieldsOf<Spans>>;

template <class Body, class... Fields>
KernelSource source_of(const std::string& name, Body body,
                       std::type_identity<std::tuple<Fields...>> /*spans*/) {
  return erase_kernel(
      name, spread([body](const Blocks& blocks, Fields... fields) { body(blocks, Spans{fields...}); }));
}

template <class Body>
KernelSource source_of(const std::string& name, Body body) {
  return source_of(name, body, std::type_identity<FieldsOf<Spans>>{});
}

bool keeps_state(const Step& step) {
  return step.has_dots || !step.totals.empty() || !step.aggregates.empty();
}

Site one_row(const Number& row) { return {{tl::full<int64_t>(1, row)}, tl::full<bool>(1, true)}; }

// Each lane adds up its own terms, so threads only meet after the loop.
class Totals {
 public:
  Totals(const Evaluator& evaluator, int lanes) : totals_(evaluator.step().totals), real_(evaluator.real()) {
    for (const Expr x : totals_) {
      Shape shape = evaluator.step().slicing.shape_of(x);
      if (is_transposed(x)) std::swap(shape[0], shape[1]);
      if (x->kind != Kind::Outer) shape = with_rows(lanes, shape);
      variables_.push_back(
          trace::declare(trace::broadcast_to(number_tile(real_, 0), shape, x->where), real_, x->where));
    }
  }

  void take(Evaluator& rows) const {
    for (size_t n = 0; n < totals_.size(); ++n) {
      const Expr x = totals_[n];
      for (const Expr operand : x->operands) rows(operand);
      const auto terms = [&] { return where_rows(rows.site_of(x->over).mask, rows(x[0]), 0, real_); };
      const Value old = trace::read(variables_[n], x->where);
      trace::write(variables_[n],
                   x->kind == Kind::Outer ? rows.add_product(x, old)
                                          : trace::map(Op::Add, real_, {old, terms()}, x->where),
                   x->where);
    }
  }

  void store(const Evaluator& evaluator, const Number& program) const {
    for (size_t n = 0; n < totals_.size(); ++n) {
      const Expr x = totals_[n];
      Value sums = trace::read(variables_[n], {});
      if (is_transposed(x)) sums = trace::permute(sums, {1, 0}, x->where);
      if (x->kind != Kind::Outer) sums = trace::reduce(Op::Add, real_, sums, 0, x->where);
      evaluator.store(x, sums, one_row(program));
    }
  }

 private:
  const Exprs& totals_;
  DType real_;
  Values variables_;
};

// A number for each lane of several blocks, which is stored.
class Batched {
 public:
  Batched(const Numbers& numbers, const Spans& spans)
      : tile_(trace::keep(trace::map(Op::Cast, spans.index_type, {numbers.lower({})}, {}), {})),
        lanes_(spans.LANES) {}

  Numbers operator[](const Number& block) const {
    const Numbers cell = block * lanes_ + tl::arange(0, lanes_);
    return Numbers(trace::map(Op::Cast, DType::I64, {trace::gather(tile_, cell.lower({}), 0, {})}, {}));
  }

 private:
  Value tile_;
  int lanes_;
};

// The segmented reduction of a program. An edge with a bad end adds its message too, since the result will be
// poisoned.
class Segments {
 public:
  Segments(const Evaluator& shared, const Blocks& blocks, const Spans& spans, const Number& program,
           const Number& begin)
      : groups_(*blocks.index_of(side_of(shared.step().end))),
        first_partial_(blocks.nodes_at(side_of(shared.step().end)) + program * spans.LANES),
        begin_(begin),
        share_(spans.span / spans.LANES),
        is_within_group_(group_at(begin - 1) >= 0 && begin + spans.span <= blocks.edges &&
                         group_at(begin - 1) == group_at(begin + spans.span - 1)),
        edges_(blocks.edges),
        lanes_(shared, spans.LANES, shared.real()) {}

  Numbers position(const Numbers& lane, const Numbers& block) const { return begin_ + lane * share_ + block; }
  Number blocks() const { return tl::minimum(share_, edges_ - begin_); }

  // The row of the states that a lane writes after that edge, or -1.
  Numbers destination(const Numbers& lane, const Numbers& block) const {
    const Numbers own = position(lane, block);
    const Numbers group = group_at(own);
    auto stops = block + 1 == share_ || own + 1 == edges_ || group_at(own + 1) != group;
    auto continues = group_at(own - block - 1) == group;
    return tl::where(own < edges_ && stops && !is_within_group_,
                     tl::where(continues, first_partial_ + lane, group), -1);
  }

  void take(Evaluator& edges, const Numbers& destination) {
    lanes_.take(lanes_.element(std::ref(edges), tl::full<bool>(1, true).lower({})));
    const Site done{{destination}, destination >= 0};
    lanes_.store(lanes_.state(), done);
    lanes_.clear(done.mask);
  }

  void finish() const {
    tl::if_(is_within_group_, [&] { lanes_.store(lanes_.combined(), one_row(first_partial_)); });
  }

 private:
  template <class Position>
  tl::Tile<int64_t, kRankOf<Position>> group_at(const Position& position) const {
    return tl::load(groups_(position), true, -1);
  }

  const Indices& groups_;
  Number first_partial_;
  Number begin_;
  Number share_;  // of the span, for a lane
  tl::Scalar<bool> is_within_group_;
  Number edges_;
  Accumulators lanes_;
};

void trace_blocks(const Step& step, bool allows_tf32, const Blocks& blocks, const Spans& spans) {
  Evaluator shared(step, kFirstOwnParameter, allows_tf32);
  shared.hoist(step.row_work(), Place::Shared);
  const int lanes = spans.LANES;
  const Number first_row = step.fills || !step.chunked.empty() ? spans.start : Number(0);
  const Number begin = first_row + tl::program_id(0) * (keeps_state(step) ? spans.span : Number(lanes));
  const auto on_rows = [&](const EdgeTile& tile, const Numbers& position) {
    return step.rows == Place::Edge
               ? shared.on_edges(tile, Site({position - first_row}, position < blocks.edges))
               : shared.on_nodes(step.rows, {tile.edge, tile.present}, false);
  };
  const Numbers lane = tl::arange(0, lanes);
  if (!keeps_state(step)) {
    Evaluator rows = on_rows(blocks.edges_at(begin + lane), begin + lane);
    for (const Expr x : step.row_stores) rows.store(x);
    return;
  }

  const Number program = first_row / spans.span + tl::program_id(0);
  const Totals totals(shared, lanes);
  std::optional<Segments> segments;
  if (spans.row_ptr) segments.emplace(shared, blocks, spans, program, begin);
  const auto position = [&](const Numbers& row, const Numbers& block) -> Numbers {
    return segments ? segments->position(row, block) : Numbers(begin + block * lanes + row);
  };
  const Number count =
      segments ? segments->blocks() : tl::cdiv(tl::minimum(spans.span, blocks.edges - begin), lanes);

  // The edges of several blocks are looked up together, so that a block waits only once for memory. The last
  // of those only tells what to prefetch.
  const int lead = spans.LEAD;
  for (auto first : tl::range(0, count, spans.BATCH - lead)) {
    auto cell = tl::arange(0, spans.BATCH * lanes);
    const EdgeTile found = blocks.edges_at(position(cell % lanes, first + cell / lanes));
    const Batched numbers(tl::where(found.present, found.edge.number, -1), spans);
    const Batched sources(found.source.number, spans);
    const Batched targets(found.target.number, spans);
    std::optional<Batched> destinations;
    if (segments) destinations.emplace(segments->destination(cell % lanes, first + cell / lanes), spans);

    const auto own = [&](const Number& block) { return position(lane, tl::full<int64_t>(1, first + block)); };
    const auto edges_of = [&](const Number& block) {
      if (step.rows != Place::Edge) return blocks.edges_at(own(block));
      return EdgeTile{numbers[block] >= 0,
                      {blocks.numbers ? numbers[block] : own(block)},
                      {sources[block]},
                      {targets[block]}};
    };
    for (auto block : tl::range(tl::minimum(count - first, spans.BATCH - lead))) {
      Evaluator rows = on_rows(edges_of(block), own(block));
      if (spans.loads_early) rows.start_loads();
      if (lead > 0) rows.prefetch(edges_of(block + lead));
      for (const Expr x : step.row_stores) rows.store(x);
      if (segments) segments->take(rows, (*destinations)[block]);
      totals.take(rows);
    }
  }
  totals.store(shared, program);
  if (segments) segments->finish();
}

void trace_epilogue(const Step& step, const Blocks& blocks, const Spans& spans) {
  const Evaluator shared(step, kFirstOwnParameter, false);
  const EdgeTile nodes = blocks.own_edges();
  const tl::Tile begin = tl::load(spans.row_ptr->at(nodes.edge.number), nodes.present);
  const tl::Tile end = tl::load(spans.row_ptr->at(nodes.edge.number + 1), nodes.present);
  const Number share = spans.span / spans.LANES;
  Accumulators sums(shared, blocks.EDGES, shared.real());
  sums.assign(sums.load({nodes.edge, begin < end}));
  tl::Var lane = begin / share + 1;
  const auto continues = [&] { return lane * share < end; };
  tl::while_([&] { return tl::any(continues()); },
             [&] {
               sums.take(sums.load({{blocks.edges + lane}, continues()}));
               lane += tl::where(lane % spans.LANES == 0 && lane * share + spans.span <= end, spans.LANES, 1);
             });
  Evaluator epilogue = shared.on_nodes(step.end, {nodes.edge, nodes.present}, false);
  sums.finish(epilogue, sums.state(), Numbers(end - begin).lower({}));
  for (const Expr x : step.node_stores) epilogue.store(x);
}

}  // namespace

BlockKernels::BlockKernels(const Step& step, const std::string& name, bool allows_tf32)
    : step_(step),
      width_(widest_row(step)),
      kernel_(step_kernel(source_of(name,
                                    [&step, allows_tf32](const Blocks& blocks, const Spans& spans) {
                                      trace_blocks(step, allows_tf32, blocks, spans);
                                    }),
                          step)),
      epilogue_(step_kernel(
          source_of(name + "_epilogue", [&step](const Blocks& blocks,
                                                const Spans& spans) { trace_epilogue(step, blocks, spans); }),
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
                             {run.count(step.end) + programs * tile.rows, Accumulators::state_width(step)});
    row_ptr_ = run.edges[side_of(step.end)].csr->row_ptr;
  }
  const int64_t nodes = std::max(run.count(Place::Source), run.count(Place::Target));
  index_type_ = index_type_for(std::max(run.edges.count, nodes + programs * tile.rows));
  arguments_ = run.arguments(step, states_, partial_totals_);
}

void BlockKernels::Launches::take(int64_t start, int64_t stop) const {
  const Step& step = kernels_.step_;
  const bool takes_all = step.rows == Place::Edge && !is_end(step.end) && stop == run_.edges.count;
  EdgeSet rows = step.rows != Place::Edge ? EdgeSet::loops(stop)
                 : is_end(step.end)       ? in_csr_order(run_.edges, side_of(step.end))
                                          : run_.edges;
  rows.count = stop;
  launch_over_blocks(run_.call,
                     kernels_.kernel_.with({.warps = tile_.warps, .stages = 1, .occupancy = tile_.occupancy}),
                     takes_all ? run_.edges : rows, blocks_of(tile_.rows),
                     {cdiv(stop - start, span_), step.slicing.count}, start, span_, row_ptr_, tile_.rows,
                     tile_.batch, tile_.lead, tile_.loads_early, index_type_, arguments_);
}

void BlockKernels::Launches::finish() const {
  const Step& step = kernels_.step_;
  for (size_t n = 0; n < partial_totals_.size(); ++n)
    sum_rows(run_.call, partial_totals_[n], run_.allocate(step.totals[n]));
  if (!states_) return;
  EdgeSet nodes = EdgeSet::loops(run_.count(step.end));
  const tuning::BlockTiling tile = tuning::tile_message_rows(run_.call.target(), kernels_.width_);
  launch_on_blocks(run_.call, kernels_.epilogue_.with({.warps = tile.warps}), nodes, blocks_of(tile.rows),
                   step.slicing.count, 1, 0, span_, row_ptr_, tile_.rows, 1, 0, false, index_type_,
                   arguments_);
}

}  // namespace tilewright::detail::message
