// What the CPU and the CUDA emitters share: statements, scalar expressions, and the naming of values.
// A back end adds how it spreads a nest over vectors or threads.
#pragma once

#include <unordered_map>

#include "backends/codegen/spelling.hpp"
#include "backends/codegen/writer.hpp"

namespace tilewright::detail::codegen {

class Emitter {
 public:
  explicit Emitter(nest::Program& program) : program_(program), scopes_(1) {}
  virtual ~Emitter() = default;

 protected:
  using Expr = nest::Expr;

  // Neighbouring statements, which are all nests.
  virtual void emit_nests(std::span<const nest::Statement> nests) = 0;
  // `combine` names a function that updates the fields of one state with those of a later one.
  virtual void emit_scan(const nest::Scan& scan, const std::string& combine, const std::string& tiles) = 0;
  virtual void emit_sort(const nest::Sort& sort) = 0;
  virtual void emit_dot(const nest::Dot& dot) = 0;
  virtual void emit_extension(const nest::Extension& /*statement*/) {}
  virtual void emit_prefetch(const nest::Prefetch& hint) = 0;
  virtual void emit_fence() = 0;
  virtual void emit_for(const nest::For& loop);
  virtual void before(const nest::Statement& /*statement*/) {}  // of any other kind
  virtual void begin_iteration(const nest::Block& /*body*/) {}  // of a For or a Loop
  virtual Code spell_program_id(int axis) = 0;
  virtual Code spell_num_programs(int axis) = 0;
  virtual Code spell_index(Expr index) = 0;
  virtual Code spell_load(Expr load) = 0;
  virtual Code spell_map(Expr map);
  virtual Code spell_offset(int /*buffer*/, Expr offset) { return print(offset); }
  virtual Code spell_condition(Expr choice) { return print(choice->operands[0]); }  // of a Where
  // Whether the value is a vector, and if not, how it becomes one.
  virtual bool is_vector(Expr /*expr*/) const { return false; }
  virtual Code splat(Code scalar) const { return scalar; }
  // Writes a declaration that holds `code`, and returns how to refer to it.
  virtual Code declare(Expr expr, const std::string& name, const Code& code);

  void emit(const nest::Block& block);

  // The value in its held_type. Loads, long expressions and those used twice get a declaration first.
  Code print(Expr expr);
  Code print_as(Expr expr, DType type);
  // The same, but always short.
  Code name(Expr expr);
  // Names the largest parts of `roots` that vary only along `axes` and read no memory.
  void hoist(std::span<const Expr> roots, nest::Axes axes);
  // Tells print what is used twice.
  void count_uses(std::span<const Expr> roots);
  // From here to the end of the open block, `expr` is printed as `code`.
  void bind(Expr expr, Code code) { scopes_.back()[expr] = std::move(code); }
  std::string fresh_name(std::string_view stem) {
    return format("{}{}", stem, name_counts_[std::string(stem)]++);
  }

  Code spell_element_load(Expr load, Expr mask);
  std::string address(int buffer, Expr offset);
  virtual std::string element(int buffer, Expr offset);

  template <class... Values>
  void line(std::string_view pattern, const Values&... values) {
    out_.line(pattern, values...);
  }

  // A line that opens a block.
  template <class... Values>
  void open(std::string_view pattern, const Values&... values) {
    out_.line(pattern, values...);
    out_.indent();
    scopes_.emplace_back();
  }

  void close(std::string_view text = "}");
  size_t depth() const { return scopes_.size(); }
  void close_to(size_t depth);

  nest::Program& program() { return program_; }
  Writer& out() { return out_; }

 private:
  void emit(const nest::Assign& assign);
  void emit(const nest::Scan& scan);
  void emit(const nest::Sort& sort) { emit_sort(sort); }
  void emit(const nest::Dot& dot) { emit_dot(dot); }
  void emit(const nest::Extension& statement) { emit_extension(statement); }
  void emit(const nest::Prefetch& hint) { emit_prefetch(hint); }
  void emit(const nest::For& loop) { emit_for(loop); }
  void emit(const nest::Loop& loop);
  void emit(const nest::If& branch);
  void emit(nest::Signal signal);

  const Code* find(Expr expr) const;
  Code spell_node(Expr expr);
  Code define(Expr expr, const Code& code);

  nest::Program& program_;
  Writer out_;
  std::vector<std::unordered_map<Expr, Code>> scopes_;
  std::unordered_map<Expr, int> uses_;
  std::unordered_map<int64_t, std::string> locals_;
  std::unordered_map<std::string, int> name_counts_;
  bool may_declare_ = true;
};

}  // namespace tilewright::detail::codegen
