"""A training loop that knows nothing of tracing. When a file appears, it raises the simulated GPU's power."""

import os
import subprocess
import time

import torch

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while not os.path.exists("stop"):
    optimizer.zero_grad()
    model(torch.randn(32, 64)).square().mean().backward()
    time.sleep(0.25)
    if os.path.exists("raise-power"):
        os.remove("raise-power")
        with torch.autograd.profiler.record_function("edge"):
            subprocess.run(["gpusim", "set", "nvidia0", "watts=300"], check=True)
    optimizer.step()
