// The invariants of the nest IR, which every pass must keep.
#include <map>

#include "dsl/nest/print.hpp"
#include "tilewright/detail/format.hpp"

namespace tilewright::detail::nest {
namespace {

class Verifier {
 public:
  Verifier(const Program& program, std::string_view pass) : program_(program), pass_(pass) {}

  void check(const Block& block) {
    const size_t outside = declared_.size();
    for (const Statement& statement : block)
      std::visit([this](const auto& kind) { check(kind); },
                 static_cast<const Statement::variant&>(statement));
    leave_scope(outside);
  }

 private:
  void check(const Nest& nest) {
    nest_ = &nest;
    check_values(nest.roots(), nest.extents);
    expect(nest.mask->type == DType::Bool, "its mask is no bool");
    const bool is_report = nest.effect == Effect::Check || nest.effect == Effect::Print;
    expect(nest.target.has_value() != is_report, "only a check or a print has no target");
    expect(nest.effect == Effect::Atomic || (!nest.old_value && nest.expected == nullptr),
           "only an atomic has an old or an expected value");
    expect(nest.effect == Effect::Reduce || nest.reduced == 0, "only a reduction reduces axes");
    if (nest.target) {
      check_write(*nest.target, nest.value->type);
      expect((nest.target->offset->axes & nest.reduced) == 0, "its target varies along a reduced axis");
    }
    if (nest.old_value) check_write(*nest.old_value, nest.value->type);
    nest_ = nullptr;
  }

  void check(const Assign& assign) {
    check_values({&assign.value, 1});
    expect(assign.local->kind == Kind::Local, "what is assigned is no local");
    expect(assign.local->type == assign.value->type, "a local is assigned a value of another type");
    if (assign.mode != Assign::Mode::Update)
      return declare(assign.local, assign.mode == Assign::Mode::Variable);
    const auto found = is_variable_.find(assign.local->number);
    expect(found != is_variable_.end() && found->second, "what is updated is no variable in scope");
  }

  void check(const Scan& scan) {
    const size_t outside = declared_.size();
    expect(scan.earlier.size() == scan.tiles.size() && scan.later.size() == scan.tiles.size() &&
               scan.combined.size() == scan.tiles.size(),
           "a scan lacks a value for one of its tiles");
    for (size_t n = 0; n < scan.tiles.size(); ++n) {
      expect(tile(scan.tiles[n]).product() == scan.outer * scan.length * scan.inner,
             "a scan does not cover its tile");
      declare(scan.earlier[n], false);
      declare(scan.later[n], false);
    }
    check_values(scan.combined);
    leave_scope(outside);
  }

  void check(const Sort& sort) const {
    expect(tile(sort.tile).product() == sort.lines * sort.length, "a sort does not cover its tile");
    expect(sort.length == next_power_of_two(sort.length), "the length of a sort is no power of two");
  }

  void check(const Dot& dot) const {
    expect(tile(dot.total).size() == 2, "the total of a dot is no matrix");
    for (const Place& operand : dot.operands) {
      expect(buffer(operand.buffer).is_operand, "an operand of a dot is not staged");
      check_values({&operand.offset, 1});
    }
  }

  void check(const Prefetch& hint) const {
    buffer(hint.start.buffer);
    check_values({&hint.start.offset, 1}, {hint.rows});
  }

  void check(const For& loop) {
    const size_t outside = declared_.size();
    check_values(std::array{loop.start, loop.step});
    declare(loop.counter, false);
    check_condition(loop.condition);
    check_loop_body(loop.body);
    leave_scope(outside);
  }

  void check(const Loop& loop) { check_loop_body(loop.body); }

  void check(const If& branch) {
    check_condition(branch.condition);
    check(branch.then);
    check(branch.otherwise);
  }

  void check(Signal signal) const {
    expect((signal != Signal::Break && signal != Signal::Continue) || loops_ > 0,
           "a break or a continue is in no loop");
  }
  void check(const Extension& /*statement*/) const {}

  void check_loop_body(const Block& body) {
    ++loops_;
    check(body);
    --loops_;
  }

  void check_condition(Expr condition) const {
    check_values({&condition, 1});
    expect(condition->type == DType::Bool, "a condition is no bool");
  }

  void check_write(const Place& place, DType type) const {
    expect(buffer(place.buffer).written, "it writes a buffer that is marked as only read");
    check_access(place, type);
  }

  void check_access(const Place& place, DType type) const {
    expect(buffer(place.buffer).element == type, "an access has another type than its buffer");
    expect(place.offset->type == DType::I64, "an offset is no i64");
  }

  // Outside a nest there are no extents.
  void check_values(std::span<const Expr> roots, const Shape& extents = {}) const {
    visit(roots, [&](Expr expr) {
      if (expr->kind == Kind::Local)
        expect(is_variable_.contains(expr->number), "a local is used outside its scope");
      if (expr->kind == Kind::Index) expect(expr->number < extents.size(), "an index belongs to no axis");
      if (expr->kind != Kind::Load) return;
      check_access(place_of(expr), expr->type);
      expect(expr->mask()->type == DType::Bool && expr->other()->type == expr->type,
             "a load's mask or other value has the wrong type");
    });
  }

  void declare(Expr local, bool is_variable) {
    expect(is_variable_.emplace(local->number, is_variable).second, "a local is declared twice");
    declared_.push_back(local->number);
  }

  void leave_scope(size_t outside) {
    for (; declared_.size() > outside; declared_.pop_back()) is_variable_.erase(declared_.back());
  }

  const Buffer& buffer(int number) const {
    expect(number >= 0 && number < std::ssize(program_.buffers), "a buffer does not exist");
    return program_.buffers[number];
  }

  const Shape& tile(int number) const {
    expect(buffer(number).tile.has_value(), "a buffer is used as a tile, but is none");
    return *buffer(number).tile;
  }

  void expect(bool holds, std::string_view problem) const {
    if (holds) return;
    fail(ErrorKind::Internal, "kernel {}: after the pass {}{}: {}", program_.name, pass_,
         nest_ != nullptr ? ", in the " + describe(*nest_) : "", problem);
  }

  const Program& program_;
  std::string_view pass_;
  const Nest* nest_ = nullptr;
  std::map<int64_t, bool> is_variable_;  // for the locals in scope
  std::vector<int64_t> declared_;        // the same locals, innermost last
  int loops_ = 0;
};

}  // namespace

void verify(const Program& program, std::string_view pass) { Verifier(program, pass).check(program.body); }

}  // namespace tilewright::detail::nest
