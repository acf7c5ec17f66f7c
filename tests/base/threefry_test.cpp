#include "base/threefry.hpp"

#include "support/catch.hpp"

namespace depthscope {

// The expected words are those of the authors' library, Random123.
TEST_CASE("Threefry gives its known answers") {
  CHECK(threefry<uint32_t>({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                           {0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89}) ==
        std::array<uint32_t, 4>{0x59cd1dbb, 0xb8879579, 0x86b5d00c, 0xac8b6d84});
  CHECK(threefry<uint64_t>(
            {0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0, 0x082efa98ec4e6c89},
            {0x452821e638d01377, 0xbe5466cf34e90c6c, 0xbe5466cf34e90c6c, 0xc0ac29b7c97c50dd}) ==
        std::array<uint64_t, 4>{0xa7e8fde591651bd9, 0xbaafd0c30138319b, 0x84a5c1a729e685b9,
                                0x901d406ccebc1ba4});
}

}  // namespace depthscope
