// All of Tilewright: the language, devices and tensors, messages, the bundled operators, and files.
#pragma once

#include "tilewright/autotuner.hpp"
#include "tilewright/device.hpp"
#include "tilewright/dlpack.hpp"
#include "tilewright/error.hpp"
#include "tilewright/io.hpp"
#include "tilewright/kernel.hpp"
#include "tilewright/lang.hpp"
#include "tilewright/message_kernel.hpp"
#include "tilewright/ops.hpp"
#include "tilewright/precompile.hpp"
#include "tilewright/profiler.hpp"
#include "tilewright/tensor.hpp"
#include "tilewright/version.hpp"
