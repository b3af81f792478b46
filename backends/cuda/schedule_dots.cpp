#include "backends/cuda/schedule_dots.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/dot_plan.hpp"

namespace tilewright::detail::cuda {
namespace {

nest::Dot* asynchronous_dot(nest::Statement& statement) {
  auto* dot = std::get_if<nest::Dot>(&statement);
  return dot != nullptr && plan_of(*dot).engine == Engine::Warpgroups ? dot : nullptr;
}

// Whether `test` holds for the statement, or for one inside it.
bool holds_within(const nest::Statement& statement, const std::function<bool(const nest::Statement&)>& test) {
  return test(statement) || std::ranges::any_of(statement.blocks(), [&](const nest::Block* inner) {
           return nest::any_statement(*inner, test);
         });
}

bool touches(const nest::Statement& statement, int tile) {
  return holds_within(statement, [&](const nest::Statement& own) {
    return std::ranges::count(touched_buffers(own), tile) > 0;
  });
}

struct Running {
  int total;
  std::array<int, 2> operands;
  bool is_carried = false;  // from the last iteration
  // ptxas serialises all wgmma unless a carried one, whose registers the loop also uses otherwise, ends
  // before the next starts.
  bool must_end_first = false;
};

using AllRunning = std::vector<Running>;  // the oldest first

class DotScheduler {
 public:
  DotScheduler(nest::Program& program, bool may_carry) : program_(program), may_carry_(may_carry) {}

  void schedule_whole(nest::Block& block) {
    AllRunning running = schedule(block, {});
    finish(running, running.size(), block);
  }

 private:
  // Returns the dots that still run at the end of the block.
  AllRunning schedule(nest::Block& block, AllRunning running) {
    nest::Block rewritten;
    for (nest::Statement& statement : block) {
      const bool has_own_dots = std::ranges::any_of(
          statement.blocks(), [](const nest::Block* inner) { return nest::contains<nest::Dot>(*inner); });
      size_t count = running.size();
      while (count > 0 && !has_own_dots && !needs(statement, running[count - 1])) --count;
      finish(running, count, rewritten);
      if (const nest::Dot* dot = asynchronous_dot(statement))
        running.push_back({dot->total, {dot->operands[0].buffer, dot->operands[1].buffer}});
      AllRunning left = has_own_dots ? schedule_inside(statement) : AllRunning();
      rewritten.push_back(left.empty() ? std::move(statement)
                                       : with_last_wait(std::get<nest::For>(statement), left));
    }
    block = std::move(rewritten);
    return running;
  }

  AllRunning schedule_inside(nest::Statement& statement) {
    auto* loop = std::get_if<nest::For>(&statement);
    if (loop == nullptr || !may_carry_ || nest::any_statement(loop->body, &nest::Statement::is_jump)) {
      for (nest::Block* inner : statement.blocks()) schedule_whole(*inner);
      return {};
    }
    nest::Block trial = loop->body;
    AllRunning carried = schedule(trial, {});
    for (Running& dot : carried) {
      dot.must_end_first =
          std::ranges::any_of(loop->body, [&](nest::Statement& own) { return needs(own, dot); });
      dot.is_carried = true;
    }
    return schedule(loop->body, carried);
  }

  // ptxas would also do so if the path on which the loop never runs came to that wait.
  nest::If with_last_wait(nest::For& loop, AllRunning& running) {
    nest::If runs{program_.builder.substitute(loop.condition, {{loop.counter, loop.start}}), {}, {}};
    loop.is_entered = true;
    runs.then.emplace_back(std::move(loop));
    finish(running, running.size(), runs.then);
    return runs;
  }

  bool needs(nest::Statement& statement, const Running& dot) const {
    // Products of one kind add to a total in order.
    if (const nest::Dot* next = asynchronous_dot(statement))
      return dot.must_end_first ||
             (next->total == dot.total &&
              (plan_of(*next).overwrites || program_.buffers[next->operands[0].buffer].element !=
                                                program_.buffers[dot.operands[0]].element));
    return touches(statement, dot.total) || holds_within(statement, [&](const nest::Statement& own) {
             const auto* wait = as<Wait>(own);
             const auto* step = as<RingStep>(own);
             const bool frees_slot = (wait != nullptr && wait->frees_slot) ||
                                     (step != nullptr && step->kind == RingStep::kRelease);
             return own.is_jump() || (frees_slot && dot.is_carried) ||
                    std::ranges::any_of(own.written_buffers(), [&](int tile) {
                      const SharedTile* const shared = shared_tile(program_.buffers[tile]);
                      return std::ranges::count(dot.operands, tile) > 0 &&
                             (shared == nullptr || shared->stages == 1);
                    });
           });
  }

  // Appends a wait for the oldest `count`.
  static void finish(AllRunning& running, size_t count, nest::Block& block) {
    if (count == 0) return;
    std::set<int> totals;
    WaitForDots wait{static_cast<int>(running.size() - count), {}, {}};
    for (const Running& dot : std::span(running).first(count)) {
      totals.insert(dot.total);
      wait.operands.insert(wait.operands.end(), dot.operands.begin(), dot.operands.end());
    }
    running.erase(running.begin(), running.begin() + static_cast<int64_t>(count));
    for (const Running& dot : running) totals.erase(dot.total);
    wait.totals.assign(totals.begin(), totals.end());
    block.push_back(statement_of(std::move(wait)));
  }

  nest::Program& program_;
  bool may_carry_;
};

}  // namespace

void fold_cleared_totals(nest::Program& program) {
  nest::for_each_block(program.body, [](nest::Block& block) {
    for (auto own = block.begin(); own != block.end();) {
      const auto* nest = std::get_if<nest::Nest>(&*own);
      const bool clears =
          nest != nullptr && nest->effect == nest::Effect::Store && nest->value->is_constant(0);
      const auto next =
          !clears ? block.end() : std::find_if(own + 1, block.end(), [&](const nest::Statement& later) {
            return touches(later, nest->target->buffer) || holds_within(later, &nest::Statement::is_jump);
          });
      nest::Dot* dot = next != block.end() ? asynchronous_dot(*next) : nullptr;
      const bool folds = dot != nullptr && dot->total == nest->target->buffer;
      if (folds) plan_of(*dot).overwrites = true;
      own = folds ? block.erase(own) : own + 1;
    }
  });
}

void wait_for_dots(nest::Program& program, bool may_carry) {
  DotScheduler(program, may_carry).schedule_whole(program.body);
}

}  // namespace tilewright::detail::cuda
