#include "backends/cuda/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/dot_plan.hpp"
#include "backends/cuda/induction.hpp"
#include "backends/cuda/load_buffer.hpp"
#include "backends/cuda/tensor_map.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Assign;
using nest::Block;
using nest::Dot;
using nest::Expr;
using nest::Nest;
using nest::Statement;

void append(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

bool is_wgmma(const Statement& statement) {
  const auto* dot = std::get_if<Dot>(&statement);
  return dot != nullptr && plan_of(*dot).engine == Engine::Warpgroups;
}

bool is_of_a_pipeline(const Statement& statement) {
  return as<Commit>(statement) != nullptr || as<RingStep>(statement) != nullptr;
}

struct Resources {
  int threads;
  int stages;
  int tensor_maps;  // that are left
  int rings = 0;
};

class LoopPipeline {
 public:
  LoopPipeline(nest::Program& program, nest::For& loop, Resources& resources)
      : program_(program),
        b_(program.builder),
        loop_(loop),
        induction_(program, loop),
        stages_(resources.stages),
        warps_(resources.threads / kWarp) {
    // Inner loops come first, so of nested ones the innermost gets the pipeline.
    if (nest::any_statement(loop.body, &Statement::is_jump) ||
        nest::any_statement(loop.body, is_of_a_pipeline))
      return;
    const bool uses_tensor_cores = nest::any_statement(loop.body, [](const Statement& statement) {
      return std::holds_alternative<Dot>(statement) &&
             plan_of(std::get<Dot>(statement)).engine != Engine::Threads;
    });
    std::erase_if(loop.body, [&](Statement& statement) {
      const Nest* nest = staging_nest(program, statement);
      if (nest == nullptr || !is_plain_load(program, *nest) || !induction_.can_advance(nest->value))
        return false;
      const std::optional<Box> box =
          uses_tensor_cores && resources.tensor_maps > 0 ? box_of(program, *nest) : std::nullopt;
      resources.tensor_maps -= box ? 1 : 0;
      copies_.push_back({*nest, box, box ? nullptr : with_indices_ahead(*nest)});
      return true;
    });
    const auto boxes = static_cast<int>(
        std::ranges::count_if(copies_, [](const Copy& copy) { return copy.box.has_value(); }));
    const auto threads_copy_operand = [&](const Copy& copy) {
      return !copy.box && program.buffers[copy.nest.target->buffer].is_operand;
    };
    if (boxes > 0) {
      ring_ = Ring{.number = resources.rings++,
                   .stages = stages_,
                   .tensor_copies = boxes,
                   .has_thread_copies = boxes < std::ssize(copies_),
                   .threads_copy_operands = std::ranges::any_of(copies_, threads_copy_operand)};
    }
  }

  bool is_possible() const { return !copies_.empty(); }

  // Gives the prologue, the pipelined loop and the epilogue.
  Block build() {
    for (const Copy& copy : copies_) stage(copy.nest);
    for (const Nest& copy : index_copies_) stage(copy);
    Block block{statement_of(Wait())};  // until then, the slots may be in use
    append(block, induction_.snapshot());
    const Expr iteration = program_.new_local({0, stages_});
    block.emplace_back(nest::For{iteration, b_.integer(0), b_.map(Op::Lt, iteration, b_.integer(stages_ - 1)),
                                 b_.integer(1), start_copies(loop_.start, iteration, iteration, nullptr)});
    const Expr slot = program_.new_local({0, stages_ - 1});
    block.emplace_back(Assign{Assign::Mode::Variable, slot, b_.integer(0)});
    loop_.body = build_iteration(slot);
    block.emplace_back(std::move(loop_));
    block.push_back(statement_of(Wait()));
    return block;
  }

 private:
  struct Copy {
    Nest nest;
    std::optional<Box> box;
    Expr refill;  // what threads copy within the loop, where indices come from a slot
  };

  // A gather would wait for its indices. So each slot also takes those of the copies that start while it is
  // read.
  Expr with_indices_ahead(const Nest& copy) {
    Expr value = induction_.expanded(copy.value);
    const Expr whole = value;
    b_.rewrite(std::array{&value}, [&](Expr load, std::span<const Expr> /*operands*/) -> Expr {
      if (load == whole || load->kind != nest::Kind::Load || induction_.is_invariant(load)) return nullptr;
      const std::optional<nest::Footprint> footprint = nest::line_of(b_, load, copy.extents);
      if (!footprint || !can_copy_async(program_, *footprint)) return nullptr;
      auto filled = std::ranges::find_if(index_copies_, [&](const Nest& own) {
        return own.value == footprint->load && own.extents == footprint->extents;
      });
      if (filled == index_copies_.end())
        filled = index_copies_.insert(filled, fill_new_buffer(program_, *footprint, copy.where));
      return read_buffer(program_, filled->target->buffer, load, *footprint);
    });
    return value;
  }

  void stage(const Nest& copy) {
    shared_tile(program_.buffers[copy.target->buffer])->stages = stages_;
    staged_.insert(copy.target->buffer);
  }

  Expr in_slot(const nest::Place& place, Expr slot) {
    const int64_t size = staged_.contains(place.buffer) ? program_.buffers[place.buffer].elements() : 0;
    return b_.map(Op::Add, place.offset, b_.map(Op::Mul, slot, b_.integer(size)));
  }

  Nest started(Nest copy, Expr value, Expr slot) {
    copy.value = value;
    copy.target->offset = in_slot(*copy.target, slot);
    make_async(copy);
    return copy;
  }

  // Of the iteration that comes so many after that of `counter`. Before the loop, no slot is `being_read`.
  Block start_copies(Expr counter, Expr iterations, Expr slot, Expr being_read) {
    auto [guard, advance] = induction_.later(counter, iterations);
    const bool is_refill = being_read != nullptr;
    const bool has_thread_copies = ring_ && ring_->has_thread_copies;
    if (is_refill && has_thread_copies)
      guard.then.push_back(statement_of(RingStep{RingStep::kAcquire, *ring_, slot}));
    int warp = 0;
    for (Copy copy : copies_) {
      if (!copy.box) {
        Nest own = started(copy.nest, advance(is_refill ? copy.refill : copy.nest.value), slot);
        if (is_refill) read_from_slot(own, being_read);
        guard.then.emplace_back(std::move(own));
        continue;
      }
      for (Expr* root : copy.box->roots()) *root = advance(*root);
      // They all belong to the first warpgroup, so no other ever waits for a slot to be empty.
      guard.then.push_back(
          statement_of(TensorCopy{*ring_, slot, warp++ % std::min(warps_, 4), is_refill && !has_thread_copies,
                                  copy.nest.target->buffer, *copy.box}));
    }
    if (!index_copies_.empty()) {
      auto further = induction_.later(counter, b_.map(Op::Add, iterations, b_.integer(stages_ - 1)));
      for (const Nest& copy : index_copies_)
        further.guard.then.emplace_back(started(copy, further.advance(copy.value), slot));
      guard.then.emplace_back(std::move(further.guard));
    }
    if (has_thread_copies) guard.then.push_back(statement_of(RingStep{RingStep::kCommit, *ring_, slot}));
    return ring_ ? Block{std::move(guard)} : Block{std::move(guard), statement_of(Commit())};
  }

  void read_from_slot(Nest& nest, Expr slot) {
    b_.rewrite(nest.roots(), [&](Expr original, std::span<const Expr> operands) -> Expr {
      if (original->kind != nest::Kind::Load) return nullptr;
      return b_.rebuild(original, std::array{in_slot({static_cast<int>(original->number), operands[0]}, slot),
                                             operands[1], operands[2]});
    });
  }

  Block build_iteration(Expr slot) {
    Block& work = loop_.body;
    nest::for_each<Dot>(work, [&](Dot& dot) {
      for (nest::Place& operand : dot.operands) operand.offset = in_slot(operand, slot);
    });
    nest::for_each_nest(work, [&](Nest& nest) { read_from_slot(nest, slot); });

    // With barriers, refilling behind the first wgmma costs a second one. That pays if it still runs then.
    const bool overlaps = ring_ || std::ranges::all_of(work, [](const Statement& statement) {
                            return is_wgmma(statement) || std::holds_alternative<Assign>(statement);
                          });
    const auto first_wgmma = std::ranges::find_if(work, is_wgmma);
    const auto place = overlaps && first_wgmma != work.end() ? first_wgmma + 1 : work.begin();

    const Expr last = b_.integer(stages_ - 1);
    const Expr one = b_.integer(1);
    const Expr previous = b_.where(b_.map(Op::Eq, slot, b_.integer(0)), last, b_.map(Op::Sub, slot, one));
    Block body = induction_.snapshot();
    body.push_back(ring_ ? statement_of(RingStep{RingStep::kWait, *ring_, slot})
                         : statement_of(Wait{.groups_left = stages_ - 2, .frees_slot = !overlaps}));
    std::move(work.begin(), place, std::back_inserter(body));
    if (overlaps)
      body.push_back(ring_ ? statement_of(RingStep{RingStep::kRelease, *ring_, previous})
                           : statement_of(Wait{.frees_slot = true}));
    append(body, start_copies(loop_.counter, last, previous, slot));
    std::move(place, work.end(), std::back_inserter(body));
    body.emplace_back(
        Assign{Assign::Mode::Update, slot,
               b_.where(b_.map(Op::Eq, slot, last), b_.integer(0), b_.map(Op::Add, slot, one))});
    return body;
  }

  nest::Program& program_;
  nest::Builder& b_;
  nest::For& loop_;
  InductionVariables induction_;
  int stages_;
  int warps_;
  std::vector<Copy> copies_;
  std::vector<Nest> index_copies_;
  std::set<int> staged_;  // the tiles of both
  std::optional<Ring> ring_;
};

// The operands that no pipeline has taken are awaited just before the first statement that could multiply
// them. Their copies are asynchronous, except within a pipeline, which a wait for them would empty.
void wait_for_other_operands(nest::Program& program, Block& block, bool in_pipeline) {
  std::set<int> staged;
  const auto needs_operands = [&](const Statement& statement) {
    return statement.is_jump() ||
           std::ranges::any_of(statement.read_buffers(), [&](int buffer) { return staged.contains(buffer); });
  };
  in_pipeline |= std::ranges::any_of(block, is_of_a_pipeline);
  Block rewritten;
  Wait pending;
  const auto wait = [&] {
    if (pending.groups_left) rewritten.push_back(statement_of(Commit()));
    rewritten.push_back(statement_of(std::exchange(pending, {})));
    staged.clear();
  };
  for (Statement& statement : block) {
    bool must_wait = needs_operands(statement);
    for (Block* inner : statement.blocks()) {
      wait_for_other_operands(program, *inner, in_pipeline);
      must_wait |= nest::any_statement(*inner, needs_operands);
    }
    if (must_wait && !staged.empty()) wait();
    if (Nest* nest = staging_nest(program, statement); nest != nullptr && !is_async(*nest)) {
      if (!in_pipeline && is_plain_load(program, *nest)) make_async(*nest);
      if (is_async(*nest)) pending.groups_left = 0;
      staged.insert(nest->target->buffer);
    }
    rewritten.push_back(std::move(statement));
  }
  block = std::move(rewritten);
}

}  // namespace

void pipeline_loads(nest::Program& program, const Target& target, int threads, int stages) {
  Resources resources{threads, stages, target.uses_tma() ? kMaxTensorMaps : 0};
  nest::expand(program.body, [&](Statement& statement) -> Block {
    if (auto* loop = std::get_if<nest::For>(&statement); loop != nullptr && stages > 1) {
      if (LoopPipeline pipeline(program, *loop, resources); pipeline.is_possible()) return pipeline.build();
    }
    return {std::move(statement)};
  });
  wait_for_other_operands(program, program.body, false);
}

}  // namespace tilewright::detail::cuda
