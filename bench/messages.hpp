// The messages of PyG's layers. messages.py has the same formulas in torch.
#pragma once

#include <tilewright/tilewright.hpp>

namespace bench {

// The result alone if the step is "forward", and else also the gradients, from that of the result, which is
// the last input. For "forces" the gradients are those of the forces, from the last two inputs.
std::vector<tilewright::Tensor> run_message(const std::string& layer, std::string_view step,
                                            const tilewright::Graph& graph,
                                            std::span<const tilewright::Tensor> inputs,
                                            const tilewright::MessageOptions& options);

}  // namespace bench
