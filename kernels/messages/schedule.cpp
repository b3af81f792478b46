// The second half of scheduling: what each pass over the edges reads, and where values of the nodes are
// computed.
#include "kernels/messages/schedule.hpp"

#include <algorithm>

#include "kernels/messages/edge_passes.hpp"
#include "kernels/tuning/tiles.hpp"

namespace tilewright::detail::message {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

bool contains(const Exprs& nodes, Expr x) { return std::ranges::find(nodes, x) != nodes.end(); }

bool is_costly(Expr x) {
  if (x->kind == Kind::Map)
    return info(x->op).domain == Domain::Analytic || x->op == Op::Div || x->op == Op::Mod ||
           x->op == Op::Sqrt;
  return x->kind == Kind::Reduce || x->kind == Kind::Share || x->kind == Kind::Uniform;
}

// Pass n over the edges runs at time 2n + 1. Other steps run between those, as early as they can.
class Scheduler {
 public:
  Scheduler(const Exprs& wanted, const ExprSet& given, const tuning::Target& target, bool fuses_products)
      : limits_(tuning::message_limits(target)),
        fuses_products_(fuses_products),
        passes_(wanted, given, fuses_products ? limits_.most_sums : kUnlimited,
                fuses_products ? tuning::room_for_matrices(target) : kUnlimited),
        gaps_(passes_.steps.size() + 1) {
    for (int pass = 0; pass < std::ssize(passes_.steps); ++pass) {
      Step& step = passes_.steps[pass];
      for (const Exprs& tasks : {step.aggregates, step.stores()}) {
        for (const Expr task : tasks) find_reads(step, 2 * pass + 1, task, Place::Edge);
      }
      for (const Expr x : step.stores()) stored_at_[x] = 2 * pass + 1;
    }
    for (const Expr x : wanted) store(x);
  }

  std::vector<Step> steps() && {
    std::vector<Step> all;
    for (size_t gap = 0; gap < gaps_.size(); ++gap) {
      std::ranges::move(gaps_[gap], std::back_inserter(all));
      if (gap < passes_.steps.size()) all.push_back(std::move(passes_.steps[gap]));
    }
    for (Step& step : all) {
      if (step.engine == Engine::Groups || step.engine == Engine::Blocks) step.slicing = slices_of(step);
    }
    return all;
  }

 private:
  Slicing slices_of(const Step& step) const { return slice_features(step, limits_.narrowest_slice); }

  bool is_in_memory(Expr x, int time) const {
    return passes_.is_barrier(x) || (stored_at_.contains(x) && stored_at_.at(x) < time + (time + 1) % 2);
  }

  // Adds what the step must read in order to compute `root` on `rows`.
  void find_reads(Step& step, int time, Expr root, Place rows) {
    ExprSet seen;
    const std::function<void(Expr)> visit_operands = [&](Expr user) {
      if (user->place == Place::Edge) computed_at_.emplace(user, time);
      const bool calls_gemm = user->kind == Kind::Linear && !fuses_products_;
      if (calls_gemm) store(*step.reads.insert(stored_form(user[1])).first);
      // An edge's ends have edges, so a guard needs no degree there.
      const size_t used =
          calls_gemm || (user->kind == Kind::Guard && rows == Place::Edge) ? 1 : user->operands.size();
      for (const Expr x : std::span(user->operands).first(used)) {
        if (!seen.insert(x).second || contains(step.aggregates, x)) continue;
        const bool is_repeated = x->place != rows && (step.engine != Engine::Groups || x->place != step.end);
        if (is_in_memory(x, time) || (is_repeated && is_worth_storing(x)) ||
            keep_from_earlier_pass(x, time)) {
          store(x);
          step.reads.insert(x);
        } else {
          visit_operands(x);
        }
      }
    };
    visit_operands(root);
  }

  // Of a value that many edges or nodes use: whether that would repeat costly work, or gather more than it
  // has.
  bool is_worth_storing(Expr x) const {
    if (x->place == Place::Shared) return x->kind == Kind::Reduce || x->kind == Kind::Share;
    if (is_costly(x)) return true;
    const std::function<bool(Expr)> is_gathered = [&](Expr node) {
      return passes_.is_barrier(node) || is_costly(node) || (node->is_view() && is_gathered(node[0]));
    };
    int64_t gathered = 0;
    for (const Expr node : cone({x}, is_gathered)) {
      if (is_gathered(node) && node->place == x->place && node->kind != Kind::Degree)
        gathered += node->width();
    }
    return !x->is_view() && 4 * gathered > 5 * x->width();
  }

  bool is_narrowed(Expr x) const {
    return x->place == Place::Edge && !passes_.is_barrier(x) &&
           (narrows(x) || std::ranges::any_of(x->operands, [&](Expr operand) {
              return x->width() <= operand->width() && is_narrowed(operand);
            }));
  }

  bool keep_from_earlier_pass(Expr x, int time) {
    if (!computed_at_.contains(x) || computed_at_.at(x) >= time || x->is_view() || x->kind == Kind::Convert ||
        stored_at_.contains(x) || !is_narrowed(x))
      return false;
    passes_.steps[computed_at_.at(x) / 2].row_stores.push_back(x);
    stored_at_[x] = computed_at_.at(x);
    return true;
  }

  void store(Expr x) {
    if (passes_.is_given(x) || stored_at_.contains(x)) return;
    const int pass = passes_.last_pass_for(x);
    if (pass >= 0 && store_after_aggregates(x, pass)) {
      stored_at_[x] = 2 * pass + 1;
      return;
    }
    const int time = 2 * pass + 2;
    Step step{passes_.library_engine(x).value_or(Engine::Blocks), x->reduces_rows() ? x->over : x->place};
    (x->reduces_rows() ? step.totals : step.row_stores).push_back(x);
    if (step.engine == Engine::Blocks) {
      find_reads(step, time, x, step.rows);
    } else {
      for (const Expr operand : x->operands) store(*step.reads.insert(stored_form(operand)).first);
    }
    std::vector<Step>& gap = gaps_[pass + 1];
    if (gap.empty() || !merge(gap.back(), step)) gap.push_back(std::move(step));
    stored_at_[x] = time;
  }

  // Makes `x` part of the epilogue of a pass, if that has all that it needs, and keeps its slices.
  bool store_after_aggregates(Expr x, int pass) {
    Step& host = passes_.steps[pass];
    if (!is_end(x->place) || x->place != host.end) return false;
    Step extended = host;
    extended.node_stores.push_back(x);
    if (!contains(host.aggregates, x)) {
      const auto is_barrier = [&](Expr node) { return passes_.is_barrier(node); };
      for (const Expr node : cone({x}, is_barrier)) {
        if (is_barrier(node) && !contains(host.aggregates, node) && passes_.last_pass_for(node) == pass)
          return false;
      }
      find_reads(extended, 2 * pass + 1, x, x->place);
      if (!has_room(extended) || slices_of(extended).count < slices_of(host).count) return false;
    }
    host = std::move(extended);
    return true;
  }

  static bool has_room(const Step& step) {
    return std::ssize(step.reads) + std::ssize(step.stores()) <= tuning::kTensorsOfAPass;
  }

  // Two steps over the same rows become one, unless the second reads a total of the first.
  bool merge(Step& first, const Step& second) const {
    if (first.engine != Engine::Blocks || second.engine != Engine::Blocks || first.rows != second.rows)
      return false;
    Step both = first;
    for (const Expr x : second.reads) {
      if (contains(first.totals, x)) return false;
      if (!contains(first.row_stores, x)) both.reads.insert(x);
    }
    both.row_stores.insert(both.row_stores.end(), second.row_stores.begin(), second.row_stores.end());
    both.totals.insert(both.totals.end(), second.totals.begin(), second.totals.end());
    if (!has_room(both) || slices_of(both).count < std::max(slices_of(first).count, slices_of(second).count))
      return false;
    first = std::move(both);
    return true;
  }

  const tuning::MessageLimits& limits_;
  bool fuses_products_;
  EdgePasses passes_;
  std::vector<std::vector<Step>> gaps_;  // before each pass, and after the last
  std::map<Expr, int> stored_at_;
  std::map<Expr, int> computed_at_;  // of values on edges, for the first time
};

}  // namespace

std::vector<Step> schedule(const Exprs& wanted, const ExprSet& given, const tuning::Target& target,
                           bool fuses_products) {
  return Scheduler(wanted, given, target, fuses_products).steps();
}

}  // namespace tilewright::detail::message
