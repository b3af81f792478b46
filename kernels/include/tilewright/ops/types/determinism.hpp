#pragma once

namespace tilewright {

// In deterministic mode, every operator gives the same bits on every run on a device. It holds for the
// process, and is off at first.
bool is_deterministic();
void set_deterministic(bool on);

}  // namespace tilewright
