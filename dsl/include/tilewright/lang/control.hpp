// Loops and branches. Each body runs once, while the kernel is traced, and becomes a region of the IR.
#pragma once

#include <iterator>

#include "tilewright/detail/operands.hpp"

namespace tilewright::detail {

template <class Condition>
Value lower_condition(const Condition& condition, Location where) {
  mask_type<Condition>();
  static_assert(
      kRankOf<Condition> == 0,
      "tilewright: a branch needs one bool for the whole program; use tl::any, tl::all or tl::where");
  return lower(condition, where);
}

// What tl::range returns. Its iterator yields once: `begin` opens the loop's region, and `++` closes it.
class Range {
 public:
  class Iterator {
   public:
    Iterator(Range& range, Value counter) : range_(&range), counter_(counter) {}

    lang::Scalar<int64_t> operator*() const { return lang::Scalar<int64_t>(counter_); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !range_->open_; }

    void operator++() {
      range_->open_ = false;
      trace::end_region();
    }

   private:
    Range* range_;
    Value counter_;
  };

  Range(Value start, Value end, Value step, Location where)
      : start_(start), end_(end), step_(step), where_(where) {}
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

  ~Range() {
    if (open_) trace::abandon_region(where_);
  }

  Iterator begin() {
    const Value counter = trace::begin_for(start_, end_, step_, where_);
    open_ = true;
    return {*this, counter};
  }

  static std::default_sentinel_t end() { return {}; }

 private:
  Value start_;
  Value end_;
  Value step_;
  Location where_;
  bool open_ = false;
};

// What tl::if_ returns.
class Branch {
 public:
  explicit Branch(Value branch) : branch_(branch) {}

  template <std::invocable Body>
  void else_(Body&& body, Location where = Location::current()) && {
    trace::begin_else(branch_, where);
    body();
    trace::end_region();
  }

 private:
  Value branch_;
};

}  // namespace tilewright::detail

namespace tilewright::lang {

// for (auto i : tl::range(start, end, step)), as in Python. A step that is 0 at run time runs nothing.
template <detail::Operand Start, detail::Operand End, detail::Operand Step = int>
detail::Range range(const Start& start, const End& end, const Step& step = 1,
                    detail::Location where = detail::Location::current()) {
  using namespace detail;
  static_assert(kIsInteger<Start> && kIsInteger<End> && kIsInteger<Step> && kRankOf<Start, End, Step> == 0,
                "tilewright: the bounds and the step of tl::range must be scalar integers");
  return {lower(start, where), lower(end, where), lower(step, where), where};
}

template <detail::Operand End>
detail::Range range(const End& end, detail::Location where = detail::Location::current()) {
  return range(0, end, 1, where);
}

// Leaves the innermost tl::range or tl::while_.
inline void break_(detail::Location where = detail::Location::current()) { detail::trace::break_loop(where); }

// Goes on with its next iteration.
inline void continue_(detail::Location where = detail::Location::current()) {
  detail::trace::continue_loop(where);
}

// Ends this program.
inline void return_(detail::Location where = detail::Location::current()) {
  detail::trace::return_from_program(where);
}

// tl::if_(condition, [&] {...}).else_([&] {...})
template <detail::Operand Condition, std::invocable Body>
detail::Branch if_(const Condition& condition, Body&& body,
                   detail::Location where = detail::Location::current()) {
  const detail::Value branch = detail::trace::begin_if(detail::lower_condition(condition, where), where);
  body();
  detail::trace::end_region();
  return detail::Branch(branch);
}

// tl::while_([&] { return condition; }, [&] {...})
template <std::invocable Condition, std::invocable Body>
void while_(Condition&& condition, Body&& body, detail::Location where = detail::Location::current()) {
  detail::trace::begin_loop(where);
  if_(
      condition(), [] {}, where)
      .else_([&] { break_(where); }, where);
  body();
  detail::trace::end_region();
}

}  // namespace tilewright::lang
