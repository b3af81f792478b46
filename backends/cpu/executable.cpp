#include "backends/cpu/executable.hpp"

#include "backends/cpu/last_cache.hpp"
#include "backends/cpu/launch_lock.hpp"
#include "backends/cpu/threads.hpp"
#include "backends/cpu/tuning.hpp"
#include "backends/cpu/updates.hpp"
#include "backends/runtime/messages.hpp"

namespace tilewright::detail::cpu {
namespace {

// An output stays cached for its next reader only if it fits beside the inputs of both kernels.
uint64_t find_large_buffers(std::span<const ByteRange> ranges, int threads) {
  static const LastCache last = LastCache::read("/sys/devices/system/cpu/cpu0/cache");
  const size_t least = last.bytes_for(threads) / 4;
  uint64_t large = 0;
  for (size_t n = 0; n < ranges.size(); ++n) large |= uint64_t{ranges[n].end - ranges[n].begin >= least} << n;
  return large;
}

struct alignas(64) Worker : abi::Worker {
  struct Failure {
    int64_t program;
    int message;
    ShownValues values;
  };

  static void empty_queue(abi::Worker* self, int site) {
    Worker& worker = *static_cast<Worker*>(self);
    PendingUpdates& updates = worker.updates[site];
    const int64_t started = std::max<int64_t>(worker.program + 1 - worker.skipped, 1);
    updates.hand_over(worker.queues[site].next,
                      static_cast<double>(started) / static_cast<double>(worker.share));
    worker.queues[site] = updates.empty_queue();
  }

  // The lowest program's failure wins, so the message does not depend on the schedule.
  static void take_report(abi::Worker* self, int message, const uint64_t* values, int count) {
    Worker& worker = *static_cast<Worker*>(self);
    const bool prints = worker.kernel_messages[message].prints;
    if (!prints && worker.failure && worker.failure->program <= worker.program) return;
    ShownValues shown{};
    std::copy_n(values, count, shown.begin());
    if (prints) return print_message(worker.first_message + message, shown);
    worker.failure = {worker.program, worker.first_message + message, shown};
  }

  static bool poll_team(abi::Worker* self) { return static_cast<Worker*>(self)->team->poll(); }

  Team* team = nullptr;
  std::span<const ir::Message> kernel_messages;
  int first_message = 0;
  int64_t share = 1;    // of the programs, if all threads were equally fast
  int64_t skipped = 0;  // the running program's number, less how many this thread has finished
  std::vector<abi::Queue> queue_storage;
  std::vector<PendingUpdates> updates;  // by site
  std::optional<Failure> failure;
};

// What a host thread's launches need. It only grows, so a warm launch allocates nothing.
struct Workspace {
  void reserve(int threads, int site_count) {
    if (std::ssize(bins) < site_count) bins = std::vector<Bins>(site_count);
    if (threads <= std::ssize(workers)) return;
    workers.resize(threads);
    shares = std::vector<Schedule::Share>(threads);
    locks.resize(UpdateSite::lock_count(threads));
  }

  using Bins = std::array<Bin, Sorter::kMostBins>;

  std::vector<Worker> workers;
  std::vector<Schedule::Share> shares;
  std::vector<abi::Locks::Lock> locks;
  std::vector<UpdateSite> sites;
  std::vector<Bins> bins;  // by site; empty between launches
};

class CpuKernel final : public Executable {
 public:
  CpuKernel(const ir::Function& function, const Source& source, const abi::Module& module)
      : parameters_(function.parameters),
        messages_(function.messages),
        module_(&module),
        work_(source.work.value_or(kWorkForAThread)),
        first_message_(register_messages(function)),
        updated_(source.updated) {}

  void launch(const Launch& launch) const override {
    const int64_t programs = launch.grid.x * launch.grid.y * launch.grid.z;
    const int threads =
        static_cast<int>(std::clamp<int64_t>(programs / cdiv(kWorkForAThread, work_), 1, get_num_threads()));
    // A launch takes the thread's workspace, so one that an interrupt's handler makes gets another. An
    // interrupted launch does not give it back, since its bins may hold records.
    thread_local std::unique_ptr<Workspace> idle;
    std::unique_ptr<Workspace> taken = idle ? std::move(idle) : std::make_unique<Workspace>();
    Workspace& workspace = *taken;
    workspace.reserve(threads, module_->site_count);
    workspace.sites.clear();
    for (const abi::Site& site : std::span(module_->sites, module_->site_count)) {
      workspace.sites.emplace_back(site, launch.ranges[parameters_[site.parameter].position], threads,
                                   std::span(workspace.locks).first(UpdateSite::lock_count(threads)));
    }
    const std::span workers(workspace.workers.data(), threads);
    const uint64_t large_buffers = find_large_buffers(launch.ranges, threads);
    for (int thread = 0; thread < threads; ++thread) prepare(workspace, launch, large_buffers, thread);

    const Schedule schedule(programs, {workspace.shares.data(), workers.size()});
    const LaunchLock lock(launch.ranges, updated_, module_->site_count > 0);
    Team team(threads, launch.ranges);
    team.run([&](int thread) {
      Worker& worker = workers[thread];
      worker.team = &team;
      worker.share = cdiv(programs, threads);
      int64_t done = 0;
      schedule.work(thread, [&](int64_t begin, int64_t end) {
        if (team.is_stopped()) return;
        worker.skipped = begin - done;
        module_->run(worker, begin, end);
        done += end - begin;
      });
      for (int site = 0; site < module_->site_count && !team.is_stopped(); ++site) {
        Worker::empty_queue(&worker, site);
        worker.updates[site].finish();
      }
    });
    for (int site = 0; site < module_->site_count; ++site) flush_bins(team, workspace, site);
    idle = std::move(taken);
    throw_first_failure(workers);
  }

 private:
  void prepare(Workspace& workspace, const Launch& launch, uint64_t large_buffers, int thread) const {
    Worker& worker = workspace.workers[thread];
    const size_t sites = workspace.sites.size();
    if (worker.updates.size() < sites) worker.updates.resize(sites);
    // Spare capacity keeps the queues of two threads out of one cache line.
    worker.queue_storage.reserve(sites + 8);
    worker.queue_storage.clear();
    for (size_t site = 0; site < sites; ++site) {
      worker.updates[site].start(workspace.sites[site], workspace.bins[site], thread);
      worker.queue_storage.push_back(worker.updates[site].empty_queue());
    }
    static_cast<abi::Worker&>(worker) = {launch.parameters.data(),
                                         {launch.grid.x, launch.grid.y, launch.grid.z},
                                         0,
                                         worker.queue_storage.data(),
                                         Worker::empty_queue,
                                         Worker::take_report,
                                         large_buffers,
                                         Worker::poll_team,
                                         worker.fuel};
    worker.kernel_messages = messages_;
    worker.first_message = first_message_;
    worker.failure.reset();
  }

  static void flush_bins(Team& team, Workspace& workspace, int site) {
    const int threads = workspace.sites[site].threads;
    int count = 0;
    for (const Worker& worker : std::span(workspace.workers).first(threads))
      count = std::max(count, worker.updates[site].bins_in_use());
    if (count == 0) return;
    const Schedule schedule(count, std::span(workspace.shares).first(threads));
    team.run([&](int thread) {
      schedule.work(thread, [&](int64_t begin, int64_t end) {
        for (int64_t bin = begin; bin < end && !team.poll(); ++bin)
          workspace.workers[thread].updates[site].flush_bin(static_cast<int>(bin));
      });
    });
  }

  static void throw_first_failure(std::span<const Worker> workers) {
    std::optional<Worker::Failure> first;
    for (const Worker& worker : workers) {
      if (worker.failure && (!first || worker.failure->program < first->program)) first = worker.failure;
    }
    if (first) throw_failed_check(first->message, first->values);
  }

  std::span<const ir::Parameter> parameters_;
  std::span<const ir::Message> messages_;
  const abi::Module* module_;
  int64_t work_;
  int first_message_;
  std::vector<int> updated_;  // positions in the signature
};

}  // namespace

std::unique_ptr<Executable> make_executable(const ir::Function& function, const Source& source,
                                            const abi::Module& module) {
  return std::make_unique<CpuKernel>(function, source, module);
}

}  // namespace tilewright::detail::cpu
