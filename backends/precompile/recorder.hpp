// Stand-ins for a CPU and a GPU. They interpret each launch, and keep the source that the real device would
// look for among the precompiled kernels.
#pragma once

#include <map>
#include <vector>

#include "backends/cpu/target.hpp"
#include "backends/runtime/backend.hpp"
#include "tilewright/precompile.hpp"

namespace tilewright::detail {

class Recorder : public Backend {
 public:
  struct Kept {
    std::string kernel;
    std::string source;
  };
  using Sources = std::map<std::string, Kept>;  // by fingerprint

  std::string description() const override { return "a stand-in that records kernels"; }
  bool uses_alignment() const override { return kind() == DeviceKind::Cuda; }
  bool is_recording() const override { return true; }
  // Unless the coverage is exact, it finds none, so a launch goes on to ask for each more general version
  // too.
  std::unique_ptr<Executable> find_precompiled(const Specialization& kernel) override;
  std::unique_ptr<Executable> compile(const Specialization& kernel) override;

  // By target.
  const std::map<std::string, Sources>& sources() const { return sources_; }

 protected:
  Recorder(DeviceKind kind, Coverage coverage, const DeviceProperties& properties = {})
      : Backend(kind, 0, properties, coverage == Coverage::ShapeGeneric), coverage_(coverage) {}

  virtual void record(const Specialization& kernel) = 0;
  void keep(const std::string& target, const std::string& kernel, const std::string& source);
  void forget() { sources_.clear(); }

 private:
  Coverage coverage_;
  std::map<std::string, Sources> sources_;
};

class CpuRecorder : public Recorder {
 public:
  CpuRecorder(std::vector<const cpu::Target*> targets, Coverage coverage)
      : Recorder(DeviceKind::Cpu, coverage), targets_(std::move(targets)) {}

 private:
  void record(const Specialization& kernel) override;

  std::vector<const cpu::Target*> targets_;
};

class GpuRecorder : public Recorder {
 public:
  GpuRecorder(std::vector<int> architectures, Coverage coverage);

 private:
  void record(const Specialization& kernel) override;

  std::vector<int> architectures_;
};

}  // namespace tilewright::detail
