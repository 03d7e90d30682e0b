"""The training loop of docs/guides/phases.md. Each epoch draws more on the simulated GPU, and prints its figures."""

import json
import subprocess
import time

import stepwatt
import torch

torch.set_num_threads(1)
dataset = torch.utils.data.TensorDataset(torch.randn(640, 64), torch.randn(640, 1))
loader = torch.utils.data.DataLoader(dataset, batch_size=32, num_workers=1)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def draw(watts):
    subprocess.run(["gpusim", "set", "nvidia0", f"watts={watts}"], check=True)


with stepwatt.phase("train"):
    for watts in (300, 450, 600):
        with stepwatt.phase("epoch", samples=len(dataset)) as epoch:
            began = time.time()
            draw(watts)
            for inputs, targets in loader:
                optimizer.zero_grad()
                torch.nn.functional.mse_loss(model(inputs), targets).backward()
                optimizer.step()
                time.sleep(0.15)  # as for a GPU
            draw(140)
            ended = time.time()
        print(json.dumps({"began": began, "ended": ended, "joules": epoch.joules}))
