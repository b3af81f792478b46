#include "backends/cuda/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/dot_plan.hpp"
#include "backends/cuda/induction.hpp"

namespace tilewright::detail::cuda {
namespace {

using nest::Assign;
using nest::Block;
using nest::Dot;
using nest::Expr;
using nest::Nest;
using nest::Signal;
using nest::Statement;

// The nest, if this is one that stages an operand.
Nest* staging_nest(const nest::Program& program, Statement& statement) {
  auto* nest = std::get_if<Nest>(&statement);
  if (nest == nullptr || !nest->target) return nullptr;
  return program.buffers[nest->target->buffer].operand_inner_axis ? nest : nullptr;
}

// Whether an asynchronous copy could do it.
bool is_plain_load(const nest::Program& program, const Nest& nest) {
  if (nest.value->kind != nest::Kind::Load) return false;
  return !program.buffers[nest.value->number].written && nest.value->other()->is_constant(0);
}

bool any_statement(Block& block, const std::function<bool(const Statement&)>& test) {
  bool found = false;
  nest::walk(block, [&](const Statement& statement) { found |= test(statement); });
  return found;
}

void append(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

class LoopPipeline {
 public:
  LoopPipeline(nest::Program& program, nest::For& loop, int threads, int stages)
      : program_(program), b_(program.builder), loop_(loop), induction_(program, loop), stages_(stages) {
    // Inner loops come first, so of nested ones the innermost gets the pipeline.
    const auto forbids = [](const Statement& statement) {
      return statement.is(Signal::Break) || statement.is(Signal::Return) || is<Commit>(statement);
    };
    if (any_statement(loop.body, forbids)) return;
    for (Statement& statement : loop.body) {
      const Nest* nest = staging_nest(program, statement);
      if (nest != nullptr && is_plain_load(program, *nest) && induction_.can_advance(*nest))
        copies_.push_back(nest);
    }
    if (stages > 2 && dots_can_be_async(threads))
      nest::for_each<Dot>(loop.body, [&](const Dot& dot) { async_totals_.push_back(dot.total); });
  }

  bool is_possible() const { return !copies_.empty(); }

  // Gives the prologue, the pipelined loop and the epilogue.
  Block build() {
    for (const Nest* nest : copies_) shared_tile(program_.buffers[nest->target->buffer])->stages = stages_;
    Block block{wait()};  // until then, the slots may be in use
    append(block, induction_.snapshot());
    const Expr iteration = program_.new_local({0, stages_});
    block.emplace_back(nest::For{iteration, b_.integer(0), b_.map(Op::Lt, iteration, b_.integer(stages_ - 1)),
                                 b_.integer(1), start_copies(loop_.start, iteration, iteration)});
    if (!async_totals_.empty()) block.push_back(wait({stages_ - 2}));
    const Expr slot = program_.new_local({0, stages_ - 1});
    block.emplace_back(Assign{Assign::Mode::Variable, slot, b_.integer(0)});
    loop_.body = build_iteration(slot);
    block.emplace_back(std::move(loop_));
    block.push_back(wait({{}, async_totals_.empty() ? std::nullopt : std::optional(0), async_totals_}));
    return block;
  }

 private:
  bool is_copied(int tile) const {
    return std::ranges::any_of(copies_, [&](const Nest* nest) { return nest->target->buffer == tile; });
  }

  // Dots can be asynchronous only if the loop has nothing to do but copy and multiply.
  bool dots_can_be_async(int threads) const {
    return std::ranges::all_of(loop_.body, [&](const Statement& statement) {
      if (const auto* dot = std::get_if<Dot>(&statement))
        return plan_dot(program_, *dot, threads).engine == Engine::Warpgroups;
      return std::holds_alternative<Assign>(statement) ||
             std::ranges::count(copies_, std::get_if<Nest>(&statement)) > 0;
    });
  }

  void move_to_slot(nest::Place& place, Expr slot) {
    const Expr size = b_.integer(program_.buffers[place.buffer].elements());
    place.offset = b_.map(Op::Add, place.offset, b_.map(Op::Mul, slot, size));
  }

  Block start_copies(Expr counter, Expr iterations, Expr slot) {
    nest::If later = induction_.advance(copies_, counter, iterations);
    nest::for_each_nest(later.then, [&](Nest& nest) {
      make_async(nest);
      move_to_slot(*nest.target, slot);
    });
    return {std::move(later), commit()};
  }

  Block build_iteration(Expr slot) {
    const Expr last = b_.integer(stages_ - 1);
    const Expr one = b_.integer(1);
    Block body = induction_.snapshot();
    if (async_totals_.empty()) body.push_back(wait({stages_ - 2}));
    Block copies = start_copies(
        loop_.counter, last, b_.where(b_.map(Op::Eq, slot, b_.integer(0)), last, b_.map(Op::Sub, slot, one)));
    if (async_totals_.empty()) append(body, copies);

    for (Statement& statement : loop_.body) {
      if (std::ranges::count(copies_, std::get_if<Nest>(&statement)) == 0)
        body.push_back(std::move(statement));
    }
    nest::for_each<Dot>(body, [&](Dot& dot) {
      if (!async_totals_.empty()) make_async(dot);
      for (nest::Place& operand : dot.operands) {
        if (is_copied(operand.buffer)) move_to_slot(operand, slot);
      }
    });
    nest::for_each_nest(body, [&](const Nest& nest) {
      if (SharedTile* tile = nest.target ? shared_tile(program_.buffers[nest.target->buffer]) : nullptr)
        tile->borrows_stages = false;
    });

    if (!async_totals_.empty()) {
      body.push_back(wait({stages_ - 3, static_cast<int>(async_totals_.size())}));
      append(body, copies);
    }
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
  std::vector<const Nest*> copies_;
  std::vector<int> async_totals_;  // the totals of the dots, if those are asynchronous
};

void pipeline_loops(nest::Program& program, Block& block, int threads, int stages) {
  Block rewritten;
  for (Statement& statement : block) {
    if (auto* loop = std::get_if<nest::For>(&statement)) {
      if (LoopPipeline pipeline(program, *loop, threads, stages); pipeline.is_possible()) {
        append(rewritten, pipeline.build());
        continue;
      }
    }
    rewritten.push_back(std::move(statement));
  }
  block = std::move(rewritten);
}

// The operands that no pipeline has taken are awaited just before the first statement that could multiply
// them. Their copies are asynchronous, except within a pipeline, which a wait for them would empty.
void wait_for_other_operands(nest::Program& program, Block& block, bool in_pipeline) {
  const auto needs_operands = [](const Statement& statement) {
    return std::holds_alternative<Dot>(statement) || statement.is(Signal::Break) ||
           statement.is(Signal::Return);
  };
  in_pipeline |= std::ranges::any_of(block, is<Commit>);
  Block rewritten;
  std::optional<Wait> pending;
  for (Statement& statement : block) {
    bool must_wait = needs_operands(statement);
    for (Block* inner : statement.blocks()) {
      wait_for_other_operands(program, *inner, in_pipeline);
      must_wait |= any_statement(*inner, needs_operands);
    }
    if (pending && must_wait) {
      if (pending->groups_left) rewritten.push_back(commit());
      rewritten.push_back(wait(*std::exchange(pending, std::nullopt)));
    }
    if (Nest* nest = staging_nest(program, statement); nest != nullptr && !is_async(*nest)) {
      if (!in_pipeline && is_plain_load(program, *nest)) make_async(*nest);
      if (!pending) pending.emplace();
      if (is_async(*nest)) pending->groups_left = 0;
    }
    rewritten.push_back(std::move(statement));
  }
  block = std::move(rewritten);
}

}  // namespace

void pipeline_operands(nest::Program& program, int threads, int stages) {
  if (stages > 1)
    nest::for_each_block(program.body,
                         [&](Block& block) { pipeline_loops(program, block, threads, stages); });
  wait_for_other_operands(program, program.body, false);
}

}  // namespace tilewright::detail::cuda
