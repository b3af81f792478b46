#include "backends/cuda/buffer_loads.hpp"

#include <algorithm>

#include "backends/cuda/dot_plan.hpp"
#include "backends/cuda/induction.hpp"
#include "backends/cuda/load_buffer.hpp"

namespace tilewright::detail::cuda {
namespace {

class LoadBuffering {
 public:
  LoadBuffering(nest::Program& program, nest::For& loop)
      : program_(program), b_(program.builder), loop_(loop), induction_(program, loop) {
    const std::map<int, nest::Nest*> operands = find_operands(program);
    nest::for_each<nest::Dot>(loop.body, [&](const nest::Dot& dot) {
      for (const int side : {0, 1}) {
        const nest::Nest* staging = operands.at(dot.operands[side].buffer);
        if (is_copied_as_is(program, dot, plan_of(dot), side, *staging)) copies_.insert(staging);
      }
    });
  }

  // For one stage.
  int64_t bytes() {
    std::map<nest::Expr, int64_t> sizes;
    for (nest::Statement& statement : loop_.body) {
      for (const auto& [load, footprint] : choose(statement))
        sizes[footprint.load] = footprint.extents.product() * size_of(load->type);
    }
    int64_t sum = 0;
    for (const auto& [load, size] : sizes) sum += size;
    return sum;
  }

  void rewrite() {
    nest::Block body;
    for (nest::Statement& statement : loop_.body) {
      std::map<nest::Expr, nest::Expr> reads;
      for (const auto& [load, footprint] : choose(statement))
        reads[load] = read(load, footprint, std::get<nest::Nest>(statement).where, body);
      if (!reads.empty()) {
        // A load within another's address stays, or that one could not run ahead.
        b_.rewrite(std::get<nest::Nest>(statement).roots(),
                   [&](nest::Expr original, std::span<const nest::Expr> /*operands*/) {
                     return reads.contains(original)             ? reads[original]
                            : original->kind == nest::Kind::Load ? original
                                                                 : nullptr;
                   });
      }
      body.push_back(statement);
    }
    loop_.body = std::move(body);
  }

 private:
  std::vector<std::pair<nest::Expr, nest::Footprint>> choose(const nest::Statement& statement) {
    std::vector<std::pair<nest::Expr, nest::Footprint>> chosen;
    const auto* nest = std::get_if<nest::Nest>(&statement);
    if (nest == nullptr || copies_.contains(nest)) return chosen;
    const auto consider = [&](nest::Expr load) {
      if (load->kind != nest::Kind::Load || program_.buffers[load->number].written) return;
      const std::optional<nest::Footprint> footprint = nest::footprint_of(b_, load, nest->extents);
      if (footprint && !induction_.is_invariant(footprint->load) && induction_.can_advance(footprint->load) &&
          can_copy_async(program_, *footprint))
        chosen.emplace_back(load, *footprint);
    };
    nest::visit(nest->roots(), consider, [](nest::Expr expr) { return expr->kind != nest::Kind::Load; });
    return chosen;
  }

  // Gives what replaces `load`. The first read of a footprint appends its copy to `body`.
  nest::Expr read(nest::Expr load, const nest::Footprint& footprint, Location where, nest::Block& body) {
    const auto [entry, is_new] =
        tiles_.try_emplace({footprint.load, footprint.extents[0], footprint.extents[1]});
    if (is_new) {
      nest::Nest fill = fill_new_buffer(program_, footprint, where);
      entry->second = fill.target->buffer;
      body.emplace_back(std::move(fill));
    }
    return read_buffer(program_, entry->second, load, footprint);
  }

  nest::Program& program_;
  nest::Builder& b_;
  nest::For& loop_;
  InductionVariables induction_;
  std::set<const nest::Nest*> copies_;  // the operands that are pipelined as they are
  std::map<std::tuple<nest::Expr, int64_t, int64_t>, int> tiles_;
};

// Otherwise other warps hide the latency of a load, as they must for that of a gather.
bool exposes_latency(const nest::Program& program, const nest::For& loop) {
  const auto gathers = [&](const nest::Statement& statement) {
    const auto* nest = std::get_if<nest::Nest>(&statement);
    return nest != nullptr && std::ranges::any_of(nest->places(), [&](const nest::Place& place) {
             return place.offset->reads_memory && !program.buffers[place.buffer].is_private();
           });
  };
  return nest::any_statement(loop.body, combines_threads) && !nest::any_statement(loop.body, gathers);
}

}  // namespace

void buffer_loads(nest::Program& program, int threads, int stages) {
  nest::for_each<nest::For>(program.body, [&](nest::For& loop) {
    if (stages == 1 || nest::contains<nest::For>(loop.body) || nest::contains<nest::Loop>(loop.body) ||
        nest::any_statement(loop.body, &nest::Statement::is_jump))
      return;
    const bool has_dots = nest::contains<nest::Dot>(loop.body);
    if (!has_dots && !exposes_latency(program, loop)) return;
    LoadBuffering buffering(program, loop);
    if (has_dots || stages * buffering.bytes() <= kPipelineBytesForAThread * threads) buffering.rewrite();
  });
}

}  // namespace tilewright::detail::cuda
