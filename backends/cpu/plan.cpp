#include "backends/cpu/plan.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/fuse_loops.hpp"

namespace tilewright::detail::cpu {
namespace {

bool is_nest(const nest::Statement& statement) { return std::holds_alternative<nest::Nest>(statement); }

class ProgramPlanner {
 public:
  ProgramPlanner(nest::Program& program, int vector_bytes) : program_(program), vector_bytes_(vector_bytes) {
    nest::for_each_nest(program.body, [&](const nest::Nest& nest) { loads_ += std::ssize(nest.loads()); });
    plan_block(program.body);
    plan_.stack = plan_stack(program, vector_bytes, fused_);
  }

  Plan take() { return std::move(plan_); }

 private:
  void plan_block(const nest::Block& block) {
    int64_t work = 1;
    for (auto next = block.begin(); next != block.end(); ++next) {
      if (is_nest(*next) && (next == block.begin() || !is_nest(next[-1])))
        plan_.loops[&*next] = plan_nests({next, std::find_if_not(next, block.end(), is_nest)});
      work += own_work(*next);
      for (const nest::Block* inner : next->blocks()) {
        plan_block(*inner);
        work += plan_.work.at(inner) - 1;
        plan_.has_loops |= !std::holds_alternative<nest::If>(*next);
      }
      if (const auto* loop = std::get_if<nest::For>(&*next)) promote_tiles(*loop);
    }
    plan_.work[&block] = work;
  }

  // The C++ compiler leaves an array in memory if any loop indexes it, so a loop that only has unrolled
  // accesses of a tile gets a copy of its own.
  void promote_tiles(const nest::For& loop) {
    std::map<int, int> promoted;
    std::set<int> others;
    for (const nest::Statement& statement : loop.body) {
      const auto is_hint = [](const nest::Statement& own) {
        return std::holds_alternative<nest::Prefetch>(own);
      };
      const auto has_work = [&](const nest::Block* inner) { return !std::ranges::all_of(*inner, is_hint); };
      if (statement.is_jump() || std::ranges::any_of(statement.blocks(), has_work)) return;
      for (const std::vector<int>& buffers : {statement.read_buffers(), statement.written_buffers()}) {
        if (!is_nest(statement)) others.insert(buffers.begin(), buffers.end());
      }
      if (!plan_.loops.contains(&statement)) continue;
      for (const FusedNests& fused : plan_.loops.at(&statement)) {
        for (const NestPlan& own : fused.nests) {
          const bool is_unrolled = fused.nests.size() == 1 && !fused.is_outlined && own.loops.empty() &&
                                   own.vector && own.vector->is_unrolled;
          for (const nest::Place& place : own.nest.places()) {
            const bool is_total = is_unrolled && place.buffer == own.nest.target->buffer &&
                                  place.offset == own.nest.target->offset;
            is_total ? void(promoted.emplace(place.buffer, own.vector->lanes))
                     : void(others.insert(place.buffer));
          }
        }
      }
    }
    std::erase_if(promoted, [&](const auto& entry) {
      return others.contains(entry.first) ||
             padded_elements(program_.buffers[entry.first], vector_bytes_) % entry.second != 0;
    });
    if (!promoted.empty()) plan_.promoted[&loop] = std::move(promoted);
  }

  int64_t own_work(const nest::Statement& statement) const {
    if (const auto* nest = std::get_if<nest::Nest>(&statement)) return nest->extents.product();
    const auto* dot = std::get_if<nest::Dot>(&statement);
    if (dot == nullptr) return 0;
    const int64_t depth = (*program_.buffers[dot->operands[1].buffer].tile)[1 - dot->inner_axes[1]];
    return program_.buffers[dot->total].elements() * depth / kProductsForAnElement;
  }

  std::vector<FusedNests> plan_nests(std::span<const nest::Statement> nests) {
    std::vector<NestPlan> plans;
    for (const nest::Statement& statement : nests) {
      for (NestPlan& plan : plan_nest(program_, std::get<nest::Nest>(statement), vector_bytes_, load_counts_))
        plans.emplace_back(std::move(plan)).statement = &statement;
    }
    std::vector<FusedNests> loops;
    for (std::span<const NestPlan> rest = plans; !rest.empty();
         rest = rest.subspan(loops.back().nests.size()))
      loops.push_back(fuse(rest.first(count_fused(program_, rest))));
    return loops;
  }

  FusedNests fuse(std::span<const NestPlan> plans) {
    FusedNests fused{{plans.begin(), plans.end()}};
    int64_t loads = 0;
    for (const NestPlan& plan : plans) loads += std::ssize(plan.nest.loads());
    fused.is_outlined = loads_ > kMostInlinedLoads && loads >= kLeastOutlinedLoads;
    if (plans.size() == 1) return fused;
    for (const NestPlan& plan : plans) {
      if (plan.statement != plans[0].statement) fused_.insert(plan.statement);
    }
    fused.clear_end = plans[0].vector->clear_end;
    for (const NestPlan& plan : plans) {
      if (plan.vector->clear_end != fused.clear_end)
        fused.clear_end = program_.builder.map(Op::Minimum, fused.clear_end, plan.vector->clear_end);
    }
    return fused;
  }

  nest::Program& program_;
  int vector_bytes_;
  int64_t loads_ = 0;
  LoadCounts load_counts_;
  std::set<const nest::Statement*> fused_;
  Plan plan_;
};

}  // namespace

Plan make_plan(nest::Program& program, const Target& target) {
  return ProgramPlanner(program, target.vector_bytes).take();
}

}  // namespace tilewright::detail::cpu
